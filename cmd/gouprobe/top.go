package main

import (
	"errors"
	"os"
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
			status, err := console.Top(o, view, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if err == nil && status != 0 {
				return exitStatus(status)
			}
			return err
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.SetInterspersed(false) // flags after the command belong to it, even without --
	addChoice(cmd, &view.Table.Sort, "sort", "s", "sort by `KEY`: %s", table.SortKeys())
	f.VarP((*durationFlag)(&view.Interval), "interval", "d", "show the table anew after each `TIME`")
	f.IntVar(&view.Table.Rows, "rows", 0, "show at most `N` rows (default: what fits the terminal, or 20)")
	f.BoolVar(&view.Table.FullNames, "full-names", false, "do not shorten names")
	f.StringArrayVarP(&o.Funcs, "func", "f", nil, "trace the functions that match `GLOB`, mangled or demangled; repeatable")
	f.StringArrayVar(&o.Exclude, "exclude", nil, "but not those that match `GLOB`; repeatable")
	f.BoolVar(&o.Own, "own", false, "leave out the C++, Go and Rust standard libraries")
	f.StringArrayVarP(&o.Events, "event", "e", nil, "a `SPEC` in perf probe's syntax, a USDT marker or a kernel event; repeatable")
	f.StringArrayVarP(&o.Objects, "object", "x", nil, "look in the program or library at `PATH|GLOB`; repeatable")
	f.VarP((*idList)(&o.PIDs), "pid", "p", "trace the running processes `PID,...`")
	f.VarP((*idList)(&o.TIDs), "tid", "t", "trace only the threads `TID,...`")
	f.BoolVarP(&o.All, "all-cpus", "a", false, "trace every process")
	f.StringVar(&o.Engine, "engine", "auto", "catch calls by `ENGINE`: uprobe, patch or auto")
	f.BoolVar(&o.OffCPU, "off-cpu", false, "split each call's time into running, blocked and preempted")
	f.BoolVar(&o.Syscalls, "syscalls", false, "show system calls too")
	f.StringArrayVar(&o.Under, "under", nil, "count only `FUNC` and what runs inside it; repeatable")
	f.StringArrayVar(&o.Root, "root", nil, "count the calls of `FUNC` that --where and --min-duration choose, with all inside them")
	f.IntVar(&o.Depth, "depth", 0, "count only the outer `N` levels of calls")
	f.Var((*durationFlag)(&o.MinDuration), "min-duration", "count only calls that take at least `TIME`, such as 1ms")
	f.StringArrayVar(&o.Where, "where", nil, "count only calls and events that meet a `CONDITION`, such as 'len > 100'")
	addDebugDirFlag(cmd, &o.DebugDirs)
	f.StringVar(&o.Late, "late", "hold", "attach to later libraries and programs by `MODE`: hold (ptrace), watch or off")
	f.StringVar(&o.User, "user", "", "run the command as `USER`")
	f.Var((*durationFlag)(&o.Duration), "duration", "stop after `TIME`: seconds, or such as 500ms or 2min")
	f.VarP(&sizeFlag{&o.RingSize, int64(os.Getpagesize())}, "mmap-pages", "m", "give each CPU, or with patches each thread, a ring of `PAGES|SIZE`")
	f.StringVar(&o.OnFull, "on-full", "auto", "when a patched thread's ring is full, act by `MODE`: wait, drop or auto")
	completeWith(cmd, "engine", record.EngineAuto, record.EngineUprobe, record.EnginePatch)
	completeWith(cmd, "on-full", "auto", "wait", "drop")
	completeWith(cmd, "late", "hold", "watch", "off")
	for _, name := range []string{"interval", "rows", "duration", "under", "root", "depth", "min-duration", "where"} {
		completeWith(cmd, name)
	}
	return cmd
}
