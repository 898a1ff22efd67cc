package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/view/profile"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// stackFormats hold the sum for each stack.
var stackFormats = []exportFormat{{
	name:    "flamegraph",
	help:    "one page with zoom and search, for any browser",
	example: "gouprobe export --format flamegraph --under parse -o flame.html",
	weighed: true,
	run: func(cmd *cobra.Command, r exportRequest) error {
		r.src.Merges = true
		write := func(w io.Writer, events *stream.Stream) error {
			return profile.FlameGraph(w, events, r.weight, r.fullNames)
		}
		return convert(cmd, r.src, conversion{path: r.path, write: write, next: "open %s in a browser"})
	},
}, {
	name:    "folded",
	help:    "a line for each stack, for speedscope and flamegraph.pl",
	example: "gouprobe export --format folded --weight calls | flamegraph.pl > calls.svg",
	weighed: true,
	run: func(cmd *cobra.Command, r exportRequest) error {
		r.src.Merges = true
		write := func(w io.Writer, events *stream.Stream) error { return profile.Folded(w, events, r.weight) }
		return convert(cmd, r.src, conversion{path: r.path, write: write, readable: true})
	},
}}
