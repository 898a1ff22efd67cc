package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/host/outfile"
	"github.com/gouprobe/gouprobe/internal/view/export"
	"github.com/gouprobe/gouprobe/internal/view/stream"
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
	help:    "whole call chains and typed fields, for perf, its scripts and Hotspot",
	example: "gouprobe export --format perf -o whole.data && perf report -i whole.data",
	run: func(cmd *cobra.Command, r exportRequest) error {
		r.src.Reread = true
		return convert(cmd, r.src, conversion{path: r.path, write: export.Perf, next: "perf report -i %s"})
	},
}, {
	name:    "ctf",
	help:    "a folder with typed events, for babeltrace2 and Trace Compass",
	example: "gouprobe export --format ctf -o trace && babeltrace2 trace",
	run:     exportCTF,
}, {
	name:    "parquet",
	help:    "a table with a row for each call, for DuckDB, Spark and ClickHouse",
	example: "gouprobe export --format parquet -o calls.parquet",
	run: func(cmd *cobra.Command, r exportRequest) error {
		r.src.Reread, r.src.Options.NoStacks = true, true
		return convert(cmd, r.src, conversion{path: r.path, write: export.Parquet, next: "duckdb %s"})
	},
}}

// exportCTF is like convert, for the one format that is a folder.
func exportCTF(cmd *cobra.Command, r exportRequest) error {
	if r.path == "-" {
		return errors.New("a CTF trace is a folder; name one with -o")
	}
	files := []string{export.CTFEvents, export.CTFNames, export.CTFMetadata}
	for _, name := range files {
		if err := refuseOverwrite(cmd, r.src.Path, r.path+"/"+name); err != nil {
			return err
		}
	}
	folder, err := outfile.ReplaceFolder(r.path, files...)
	if err != nil {
		return err
	}
	defer folder.Discard()
	r.src.Reread, r.src.Options.NoStacks = true, true
	events, err := stream.Open(r.src)
	if err != nil {
		return err
	}
	defer events.Close()
	if err := export.CTF(folder.Files[0], folder.Files[1], folder.Files[2], events); err != nil {
		return err
	}
	if err := folder.Commit(); err != nil {
		return err
	}
	suggestNext(cmd, r.path, "babeltrace2 %s")
	return nil
}
