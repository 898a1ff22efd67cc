package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/record"
)

// addTracingFlags gives cmd the flags that record and top share.
func addTracingFlags(cmd *cobra.Command, o *record.Options) {
	f := cmd.Flags()
	f.SortFlags = false
	f.SetInterspersed(false) // flags after the command belong to it, even without --
	f.StringArrayVarP(&o.Funcs, "func", "f", nil, "trace the functions that match `GLOB`, mangled or demangled; repeatable")
	f.StringArrayVar(&o.Exclude, "exclude", nil, "but not those that match `GLOB`; repeatable")
	f.BoolVar(&o.Own, "own", false, "leave out the C++, Go and Rust standard libraries")
	f.BoolVar(&o.LibCalls, "libcalls", false, "trace the calls into other libraries; -f adds functions")
	f.StringArrayVarP(&o.LibFuncs, "libcall", "l", nil, "the same, but only for the library functions that match `GLOB`; repeatable")
	f.StringArrayVar(&o.Prototypes, "prototypes", nil, "read the C declarations of a library's functions from `FILE`; repeatable")
	f.StringArrayVarP(&o.Events, "event", "e", nil, "a `SPEC` in perf probe's syntax, a USDT marker or a kernel event; repeatable")
	f.StringArrayVarP(&o.Objects, "object", "x", nil, "look in the program or library at `PATH|GLOB`; repeatable")
	f.VarP((*idList)(&o.PIDs), "pid", "p", "trace the running processes `PID,...`")
	f.VarP((*idList)(&o.TIDs), "tid", "t", "trace only the threads `TID,...`")
	f.BoolVarP(&o.All, "all-cpus", "a", false, "trace every process")
	f.StringVar(&o.Engine, "engine", "auto", "catch calls by `ENGINE`: uprobe, patch, or auto (uprobes if allowed)")
	f.BoolVar(&o.OffCPU, "off-cpu", false, "split each call's time into running, blocked and preempted")
	f.BoolVar(&o.Syscalls, "syscalls", false, "record system calls too, inside the calls that make them")
	addDebugDirFlag(cmd, &o.DebugDirs)
	f.StringVar(&o.Late, "late", "hold", "attach to later libraries and programs by `MODE`: hold (ptrace), watch or off")
	f.StringVar(&o.User, "user", "", "run the command as `USER`")
	f.StringArrayVar(&o.Under, "under", nil, "keep only `FUNC` and what runs inside it; repeatable")
	f.StringArrayVar(&o.Root, "root", nil, "keep the calls of `FUNC` that --where and --min-duration choose, with all inside them")
	f.IntVar(&o.Depth, "depth", 0, "keep only the outer `N` levels of calls")
	f.Var((*durationFlag)(&o.MinDuration), "min-duration", "keep only calls that take at least `TIME`, such as 1ms")
	f.StringArrayVar(&o.Where, "where", nil, "keep only calls and events that meet a `CONDITION`, such as 'len > 100'")
	f.Var((*durationFlag)(&o.Duration), "duration", "stop after `TIME`: seconds, or such as 500ms or 2min")
	f.VarP(&sizeFlag{&o.RingSize, int64(os.Getpagesize())}, "mmap-pages", "m", "give each CPU, or with patches each thread, a ring of `PAGES|SIZE`")
	f.StringVar(&o.OnFull, "on-full", "auto", "at a patched thread's full ring, act by `MODE`: wait, drop, or auto (drop with -p and -t)")
	completeWith(cmd, "engine", record.EngineAuto, record.EngineUprobe, record.EnginePatch)
	completeWith(cmd, "on-full", "auto", "wait", "drop")
	completeWith(cmd, "late", "hold", "watch", "off")
	for _, name := range []string{"under", "root", "depth", "min-duration", "where", "duration"} {
		completeWith(cmd, name)
	}
}
