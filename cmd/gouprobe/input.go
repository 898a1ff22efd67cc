package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// addInputFlags gives cmd the flags that all views share, and returns where their values go.
func addInputFlags(cmd *cobra.Command) *stream.Source {
	src := &stream.Source{}
	flags, filter := cmd.Flags(), &src.Filter
	addRecordingFlags(cmd, src)
	flags.StringArrayVarP(&filter.Funcs, "func", "f", nil, "only functions and events that match `GLOB`; repeatable")
	flags.StringArrayVar(&filter.Exclude, "exclude", nil, "but not those that match `GLOB`; repeatable")
	flags.StringArrayVar(&filter.Under, "under", nil, "only `FUNC` and what runs inside it; repeatable")
	flags.StringArrayVar(&filter.Root, "root", nil, "only the calls of `FUNC` that --where and --min-duration choose, with all inside them")
	flags.BoolVar(&filter.Own, "own", false, "leave out the C++, Go and Rust standard libraries, and give their time to the callers")
	flags.Var((*idList)(&filter.PIDs), "pid", "only the processes in `LIST`")
	flags.Var((*idList)(&filter.TIDs), "tid", "only the threads in `LIST`")
	flags.Var((*nameList)(&filter.Comms), "comm", "only threads whose name matches a glob in `LIST`")
	flags.Var(&filter.Time, "time", "only what begins in this span: seconds as listed, or 10ms,2s after the first event")
	flags.IntVar(&filter.Depth, "depth", 0, "only the outer `N` levels of calls")
	flags.Var((*durationFlag)(&filter.MinDuration), "min-duration", "only calls that took at least `TIME`, such as 1ms")
	flags.Var(&filter.Where, "where", "only calls and events with such values, as in 'len > 100 && ret != 0'")
	flags.BoolVar(&src.Options.NoDemangle, "no-demangle", false, "show names as they are in the ELF files")
	for _, name := range []string{"pid", "tid", "comm", "time", "depth", "min-duration", "where"} {
		completeWith(cmd, name)
	}
	completeFuncs(cmd, src, "func", "exclude", "under", "root")
	return src
}

// addRecordingFlags gives cmd the flags that say where recordings and their binaries are.
func addRecordingFlags(cmd *cobra.Command, src *stream.Source) {
	flags := cmd.Flags()
	flags.SortFlags = false
	src.Path, src.Options.Warn = "perf.data", warnTo(cmd)
	flags.VarP(&inputFlag{src: src}, "input", "i", "read `FILE`; - is the standard input")
	flags.StringVar(&src.Options.Symfs, "symfs", "", "look for the recorded binaries under `DIR`")
	addDebugDirFlag(cmd, &src.Options.DebugDirs)
	_ = cmd.MarkFlagFilename("input")
	_ = cmd.MarkFlagDirname("symfs")

	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		// A shell turns "-i *.data" into one value and many arguments.
		for ; len(args) > 0 && flags.Changed("input"); args = args[1:] {
			if _, err := os.Lstat(args[0]); err != nil {
				break
			}
			src.More = append(src.More, args[0])
		}
		if flags.Changed("input") {
			return noArgs("there is no such file; name a recording with -i FILE")(cmd, args)
		}
		return noArgs("name a recording with -i FILE")(cmd, args)
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if slices.Contains(src.Paths(), "-") && output.Describe(os.Stdin).Width > 0 {
			return errors.New("the standard input is a terminal; pipe a recording into -i -")
		}
		return refuseNegative(flags)
	}
}

// inputFlag is -i, which may be repeated.
type inputFlag struct {
	src   *stream.Source
	given bool
}

func (f *inputFlag) Set(path string) error {
	if f.given {
		f.src.More = append(f.src.More, path)
	} else {
		f.src.Path, f.given = path, true
	}
	return nil
}

func (f *inputFlag) String() string { return f.src.Path }
func (*inputFlag) Type() string     { return "stringArray" } // so that shells go on offering the flag

// takeSeveral says in the help of cmd that -i may be repeated.
func takeSeveral(cmd *cobra.Command, src *stream.Source) {
	src.Merges = true
	cmd.Flags().Lookup("input").Usage += "; repeatable"
}

// completeFuncs makes the shell offer the recording's functions for each flag.
func completeFuncs(cmd *cobra.Command, src *stream.Source, flags ...string) {
	for _, flag := range flags {
		_ = cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return src.EarlyFuncs(), cobra.ShellCompDirectiveNoFileComp
		})
	}
}
