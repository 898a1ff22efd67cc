package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/view/export"
	"github.com/gouprobe/gouprobe/internal/view/profile"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [-i FILE] --format FORMAT [-o FILE]",
		Short: "Write a timeline, a flame graph, folded stacks or a file for perf",
		Long: `Write a recording in another tool's format:

  perfetto     a timeline with arguments, for ui.perfetto.dev
  flamegraph   one page with zoom and search, for any browser
  folded       a line for each stack, for speedscope and flamegraph.pl
  perf         a perf.data with whole call chains and an event for each
               function, for perf report and Hotspot`,
		Example: `  gouprobe export --format perfetto -o trace.pftrace
  gouprobe export --format flamegraph --under parse -o flame.html
  gouprobe export --format folded --weight calls | flamegraph.pl > calls.svg
  gouprobe export --format perf -o whole.data && perf report -i whole.data`,
	}
	var format, weight, path string
	var fullNames bool
	addChoice(cmd, &format, "format", "", "write `FORMAT`: %s", []string{"perfetto", "folded", "flamegraph", "perf"})
	cmd.Flags().StringVarP(&path, "output", "o", "-", "write `FILE`; - is the standard output")
	addChoice(cmd, &weight, "weight", "", "weigh stacks by `MEASURE`: %s (default: the first that was recorded)", profile.Weights())
	cmd.Flags().BoolVar(&fullNames, "full-names", false, "do not shorten the flame graph's names")
	src := addInputFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c := conversion{path: path}
		switch format {
		case "perfetto":
			src.Options.NoStacks = true
			c.write, c.next = export.Perfetto, "open %s at ui.perfetto.dev"
		case "perf":
			src.Reread = true
			c.write, c.next = export.Perf, "perf report -i %s"
		case "folded":
			c.readable = true
			c.write = func(w io.Writer, events *stream.Stream) error { return profile.Folded(w, events, weight) }
		case "flamegraph":
			c.next = "open %s in a browser"
			c.write = func(w io.Writer, events *stream.Stream) error {
				return profile.FlameGraph(w, events, weight, fullNames)
			}
		default:
			return errors.New("choose a --format: perfetto, folded, flamegraph or perf")
		}
		if weight != "" && format != "folded" && format != "flamegraph" {
			return errors.New("--weight applies to the formats folded and flamegraph only")
		}
		return convert(cmd, *src, c)
	}
	return cmd
}
