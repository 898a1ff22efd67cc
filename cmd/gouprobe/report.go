package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/table"
)

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [-i FILE...] [--by NAME | --graph | --hist FUNC | --slowest N | --callers FUNC | --diff FILE] [--json]",
		Short: "Show a table of calls and times per function",
		Long: `Show each function's calls, its total and self time, and the spread of its
durations. Time in recursive calls counts once. Other events get a count for
each function that they occurred in.`,
		Example: `  gouprobe report --sort self
  gouprobe report -f handle --by verb     a row for each value of an argument
  gouprobe report --graph                 the call tree, merged
  gouprobe report --hist parse            how long its calls take
  gouprobe report --slowest 5 -f parse    the worst ones, with arguments
  gouprobe report --slowest 3 --tree      the worst calls, with all inside them
  gouprobe report --callers malloc
  gouprobe report --diff perf.data.old    what changed since the last run
  gouprobe report -i hosts/*.data         many recordings in one table`,
	}
	var (
		hist, callers, diff  string
		slowest              int
		graph, tree, noPager bool
		by                   []string
	)
	var trees listing.Options
	o := table.Options{Sort: "total"}
	flags := cmd.Flags()
	addChoice(cmd, &o.Sort, "sort", "s", "sort by `KEY`: %s", table.SortKeys())
	flags.StringArrayVar(&by, "by", nil, "show a row for each value of the argument, field or result `NAME`; repeatable")
	flags.BoolVar(&graph, "graph", false, "show the call tree, with equal paths merged")
	flags.IntVar(&o.Rows, "rows", 0, "show at most `N` values of a function (default 30), or paths of --graph (default 200)")
	flags.StringVar(&hist, "hist", "", "draw a histogram of the durations of `FUNC`")
	flags.IntVar(&slowest, "slowest", 0, "list the `N` longest calls, with arguments and stacks")
	flags.BoolVar(&tree, "tree", false, "with --slowest, show all that ran inside each call")
	flags.BoolVar(&trees.Fold, "fold", false, "fold the trees' repeated calls, as on a terminal")
	flags.BoolVar(&trees.NoFold, "no-fold", false, "give each call in the trees its own lines")
	flags.StringVar(&callers, "callers", "", "show a row for each place that calls `FUNC`")
	flags.StringVar(&diff, "diff", "", "compare with the older recording `FILE`")
	flags.BoolVar(&o.FullNames, "full-names", false, "do not shorten names")
	flags.BoolVar(&o.JSON, "json", false, "write JSON")
	flags.BoolVar(&noPager, "no-pager", false, "do not use a pager on a terminal")
	src := addInputFlags(cmd)
	takeSeveral(cmd, src)
	completeFuncs(cmd, src, "hist", "callers")
	for _, name := range []string{"slowest", "by", "rows"} {
		completeWith(cmd, name)
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkReportFlags(flags); err != nil {
			return err
		}
		if flags.Changed("diff") && len(src.More) > 0 {
			return errors.New("--diff compares one recording with one other; give -i once")
		}
		if diff == "-" && src.Path == "-" {
			return errors.New("only one of the two recordings can be the standard input")
		}
		return show(cmd, *src, !noPager && !o.JSON && !src.Live(), func(w io.Writer, t output.Terminal) error {
			o.Terminal = t
			switch {
			case by != nil:
				return table.By(w, *src, by, o)
			case graph:
				return table.Graph(w, *src, o)
			case flags.Changed("hist"):
				return table.Histogram(w, *src, hist, o)
			case flags.Changed("callers"):
				return table.Callers(w, *src, callers, o)
			case flags.Changed("diff"):
				return table.Diff(w, *src, diff, o)
			case tree:
				trees.Terminal, trees.FullNames = t, o.FullNames
				return table.SlowestTrees(w, *src, slowest, trees)
			case slowest > 0:
				return table.Slowest(w, *src, slowest, o)
			}
			return table.Functions(w, *src, o)
		})
	}
	return cmd
}

func checkReportFlags(flags *pflag.FlagSet) error {
	for _, names := range [][]string{{"by", "graph", "hist", "slowest", "callers", "diff"}, {"slowest", "sort"}, {"fold", "no-fold"}} {
		if err := atMostOne(flags, names...); err != nil {
			return err
		}
	}
	for _, name := range []string{"slowest", "rows"} {
		if n, _ := flags.GetInt(name); flags.Changed(name) && n == 0 {
			return fmt.Errorf("--%s needs a number above 0", name)
		}
	}
	switch given := flags.Changed; {
	case given("rows") && !given("by") && !given("graph"):
		return errors.New("--rows applies to --by and --graph")
	case given("tree") && !given("slowest"):
		return errors.New(`--tree needs --slowest N; --graph merges all calls into one tree, and "gouprobe script --tree" shows each`)
	case given("tree") && given("json"):
		return errors.New(`--tree and --json do not go together; "gouprobe script --json --root FUNC --min-duration TIME" gives slow calls with all inside them`)
	case given("fold") && !given("tree"):
		return errors.New("--fold needs --tree")
	}
	return nil
}
