package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/console"
	"github.com/gouprobe/gouprobe/internal/view/table"
	"github.com/gouprobe/gouprobe/record"
)

func newTopCommand() *cobra.Command {
	var o record.Options
	view := console.TopOptions{Table: table.Options{Sort: "total"}, Interval: time.Second}
	cmd := &cobra.Command{
		Use:   "top [flags] [-- COMMAND...]",
		Short: "Show the table of calls and times live, without a file",
		Long: "Top traces a command or running processes as record does, and shows the table of report\n" +
			"while they run. It prints the whole table at the end, and writes no file.\n\n" +
			"The command keeps its input, output and exit status. If no command has the terminal\n" +
			"as its input, the keys are: q quits, s and S change the sort key, r resets the figures.",
		Example: `  gouprobe top -- ./app input.txt
  gouprobe top -p 4242 -f 'Server::*' --sort p99
  gouprobe top -p 4242 --off-cpu --duration 1min --interval 10s >log`,
		RunE: func(cmd *cobra.Command, args []string) error {
			const shortestInterval = 100 * time.Millisecond
			switch err := errors.Join(refuseStrayID(cmd.Flags(), args), refuseNegative(cmd.Flags())); {
			case err != nil:
				return err
			case view.Interval < shortestInterval:
				return errors.New("--interval must be at least 100ms")
			case cmd.Flags().Changed("rows") && view.Table.Rows == 0:
				return errors.New("--rows needs a number above 0")
			case table.NeedsOffCPU(view.Table.Sort) && !o.OffCPU:
				return errors.New("--sort " + view.Table.Sort + " needs --off-cpu")
			}
			o.Command = args
			return withStatus(console.Top(o, view, cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	addTracingFlags(cmd, &o)
	f := cmd.Flags()
	addChoice(cmd, &view.Table.Sort, "sort", "s", "sort by `KEY`: %s", table.SortKeys())
	f.VarP((*durationFlag)(&view.Interval), "interval", "d", "show the table anew after each `TIME`")
	f.IntVar(&view.Table.Rows, "rows", 0, "show at most `N` rows (default: what fits the terminal, or 20)")
	f.BoolVar(&view.Table.FullNames, "full-names", false, "do not shorten names")
	completeWith(cmd, "interval")
	completeWith(cmd, "rows")
	return cmd
}
