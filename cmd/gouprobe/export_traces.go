package main

import (
	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/view/export"
)

// traceFormats hold each call.
var traceFormats = []exportFormat{{
	name:    "perfetto",
	help:    "a timeline with arguments, for ui.perfetto.dev",
	example: "gouprobe export --format perfetto -o trace.pftrace",
	run: func(cmd *cobra.Command, r exportRequest) error {
		r.src.Options.NoStacks = true
		return convert(cmd, r.src, conversion{path: r.path, write: export.Perfetto, next: "open %s at ui.perfetto.dev"})
	},
}, {
	name:    "perf",
	help:    "whole call chains and an event for each function, for perf and Hotspot",
	example: "gouprobe export --format perf -o whole.data && perf report -i whole.data",
	run: func(cmd *cobra.Command, r exportRequest) error {
		r.src.Reread = true
		return convert(cmd, r.src, conversion{path: r.path, write: export.Perf, next: "perf report -i %s"})
	},
}}
