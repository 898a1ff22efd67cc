package main

import (
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/console"
	"github.com/gouprobe/gouprobe/record"
)

// recordFilters are the flags that make the recorder read its own recording.
var recordFilters = []string{"under", "root", "depth", "min-duration", "where", "trigger"}

func newRecordCommand() *cobra.Command {
	var o record.Options
	var verbosity console.Verbosity
	cmd := &cobra.Command{
		Use:   "record [flags] [-- COMMAND...]",
		Short: "Trace a command, running processes or the whole machine",
		Long: "Record traces calls and returns, with arguments, results and stacks, into a perf.data file.\n" +
			"With neither -f nor -e it traces every function of the executable and of its libraries\n" +
			"outside the system folders. Threads and children are followed.\n\n" +
			"The command keeps its input, output and exit status.\n\n" +
			"There are two engines. Uprobes need root, and serve every flag. The patch engine needs no\n" +
			"privileges and costs far less for each call, but takes no -a.",
		Example: `  gouprobe record -- ./app input.txt
  gouprobe record --engine patch -- ./app input.txt
  gouprobe record -f 'parse*' --exclude parse_char -- ./app
  gouprobe record -x 'libc.so*' -f fopen -f getenv -- ls
  gouprobe record --engine patch --libcalls -- ls -l
  gouprobe record -e 'parse.c:42 len' -e sched:sched_switch -- ./app
  gouprobe record -p 4242 -f 'Server::*' --duration 10s
  gouprobe record -p 4242 --root handle --min-duration 50ms
  gouprobe record -p 4242 --keep-last 64M --trigger 'handle>50ms'
  gouprobe record -a -x /usr/bin/bash -f readline
  gouprobe record -o - -- ./app | gouprobe script -i -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseStrayID(cmd.Flags(), args); err != nil {
				return err
			}
			o.Command = args
			if !slices.ContainsFunc(recordFilters, cmd.Flags().Changed) {
				debug.SetGCPercent(400) // little is garbage: planning keeps its tables, and recording allocates nothing
			}
			return withStatus(console.Record(o, verbosity, cmd.ErrOrStderr()))
		},
	}
	addTracingFlags(cmd, &o)
	f := cmd.Flags()
	f.StringVarP(&o.Output, "output", "o", "perf.data", "write to `FILE`; - is the standard output")
	f.StringVar(&o.CallGraph, "call-graph", "auto", "sample stacks by `MODE`: auto, fp, dwarf[,BYTES] or none")
	f.BoolP("stacks", "g", false, "accepted as in perf; stacks are on by default")
	f.StringVar(&o.Returns, "returns", "auto", "observe returns by `MODE`: auto, uretprobe, insn or none")
	f.StringVar(&o.Args, "args", "auto", "record arguments and results by `MODE`: auto, regs or none")
	f.Var((*lengthFlag)(&o.StringLen), "string-len", fmt.Sprintf("record up to `BYTES` of each string (default %d, and %d with :string)",
		capture.DefaultStringLen, capture.MaxStringLen))
	f.IntVar(&o.Deref, "deref", 0, fmt.Sprintf("follow pointers and references to structs `N` levels deep, at most %d", capture.MaxDeref))
	f.StringVar(&o.Attach, "attach", "tracefs", "attach probes by `MODE`: tracefs, or bpf (experimental, for many thousands)")
	f.StringArrayVar(&o.Triggers, "trigger", nil, "write what --keep-last holds `WHEN`: 'handle>50ms', 'handle if ret < 0' or crash")
	f.Var(&sizeFlag{&o.MaxSize, 1}, "max-size", "stop when the file has `SIZE`, such as 500M")
	f.Var(&sizeFlag{&o.KeepLast, 1}, "keep-last", "keep only the last `SIZE` of samples; write them at the end, and on SIGUSR2")
	f.StringVar(&o.Pack, "pack", "auto", "pack patched calls by `MODE`: auto (in large recordings), always or never")
	f.BoolVarP(&o.Compress, "compress", "z", false, "compress with zstd")
	f.BoolVarP(&verbosity.Quiet, "quiet", "q", false, "print only warnings and errors")
	f.VarPF((*levelFlag)(&verbosity.Verbose), "verbose", "v", "say how each function is traced, and why; -vv adds each patch as assembly").NoOptDefVal = "true"
	completeWith(cmd, "trigger")
	completeWith(cmd, "pack", "auto", "always", "never")
	completeWith(cmd, "call-graph", "auto", "fp", "dwarf", "none")
	completeWith(cmd, "returns", "auto", "uretprobe", "insn", "none")
	completeWith(cmd, "args", "auto", "regs", "none")
	completeWith(cmd, "attach", "tracefs", "bpf")
	return cmd
}
