package main

import (
	"cmp"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/table"
)

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [-i FILE] [--hist FUNC | --slowest N | --callers FUNC | --diff FILE] [--json]",
		Short: "Show a table of calls and times per function",
		Long: `Show each function's calls, its total and self time, and the spread of its
durations. Time in recursive calls counts once. Other events get a count for
each function that they occurred in.`,
		Example: `  gouprobe report --sort self
  gouprobe report --hist parse            how long its calls take
  gouprobe report --slowest 5 -f parse    the worst ones, with arguments
  gouprobe report --callers malloc
  gouprobe report --diff perf.data.old    what changed since the last run`,
	}
	var (
		hist, callers, diff string
		slowest             int
		noPager             bool
	)
	o := table.Options{Sort: "total"}
	flags := cmd.Flags()
	addChoice(cmd, &o.Sort, "sort", "s", "sort by `KEY`: %s", table.SortKeys())
	flags.StringVar(&hist, "hist", "", "draw a histogram of the durations of `FUNC`")
	flags.IntVar(&slowest, "slowest", 0, "list the `N` longest calls, with arguments and stacks")
	flags.StringVar(&callers, "callers", "", "show a row for each place that calls `FUNC`")
	flags.StringVar(&diff, "diff", "", "compare with the older recording `FILE`")
	flags.BoolVar(&o.JSON, "json", false, "write JSON")
	flags.BoolVar(&noPager, "no-pager", false, "do not use a pager on a terminal")
	src := addInputFlags(cmd)
	completeFuncs(cmd, src, "hist", "callers")
	completeWith(cmd, "slowest")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch err := cmp.Or(atMostOne(flags, "hist", "slowest", "callers", "diff"), atMostOne(flags, "slowest", "sort")); {
		case err != nil:
			return err
		case flags.Changed("slowest") && slowest == 0:
			return errors.New("--slowest needs a number above 0")
		case diff == "-" && src.Path == "-":
			return errors.New("only one of the two recordings can be the standard input")
		}
		return show(cmd, src.Path, !noPager && !o.JSON && !src.Live(), func(w io.Writer, t output.Terminal) error {
			o.Terminal = t
			switch {
			case flags.Changed("hist"):
				return table.Histogram(w, *src, hist, o)
			case flags.Changed("callers"):
				return table.Callers(w, *src, callers, o)
			case flags.Changed("diff"):
				return table.Diff(w, *src, diff, o)
			case slowest > 0:
				return table.Slowest(w, *src, slowest, o)
			}
			return table.Functions(w, *src, o)
		})
	}
	return cmd
}
