package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

// These specs name the kernel's events: tracepoints and kprobes.

func kernelCallsProgram(t *testing.T) string {
	t.Helper()
	return specProgram(t, "gcc", "kernel/calls.c", "-O0", "-static")
}

func TestKernelTracepoints(t *testing.T) {
	t.Parallel()
	r := recordUnharmed(t, eventFlags("sched:sched_switch,task:task_ren*", "nap"), kernelCallsProgram(t))
	events := readEvents(t, r.Path)
	find := func(from int, event, field, value string) int {
		i := slices.IndexFunc(events[from:], func(e traceEvent) bool { return e.Event == event && fmt.Sprint(e.Args[field]) == value })
		if i < 0 {
			t.Fatalf("no %s with %s=%s from event %d on: %v", event, field, value, from, specHits(events))
		}
		return from + i
	}
	renamed := find(0, "task:task_rename", "newcomm", "sleeper")
	called := find(renamed, "probe_calls:nap", "ms", "30")
	slept := slices.IndexFunc(events[called:], func(e traceEvent) bool {
		return e.Event == "sched:sched_switch" && slices.Contains(e.funcs(), "do_nanosleep")
	})
	if slept < 0 {
		t.Fatalf("no switch in do_nanosleep: %+v", events[called:])
	}
	e := events[called+slept]
	if e.Args["prev_comm"] != "sleeper" || !slices.Contains(e.funcs(), "main") {
		t.Errorf("the switch has the fields %v and the stack %v", e.Args, e.funcs())
	}
}

func TestKernelWakeupsOfASleeperAreNoLosses(t *testing.T) {
	t.Parallel()
	r := recordUnharmed(t, eventFlags("sched:sched_wak*"), puppet(t), "tick", "20", "children", "3")
	if events := readEvents(t, r.Path); len(events) == 0 || lostIn(events) > 0 {
		t.Errorf("%d events, and %d lost", len(events), lostIn(events))
	}
}

func TestKernelKprobes(t *testing.T) {
	t.Parallel()
	testenv.Kernel(t)
	program := kernelCallsProgram(t)
	specs := eventFlags("kprobe:vfs_writ? count=$arg3:u32 text=%si:ustring", "kretprobe:vfs_write written=$retval:s64")
	fs, err := tracefs.Open()
	check(t, err)
	defer func() { _ = fs.Close() }()
	list, err := fs.Kprobes()
	if err != nil {
		j, _ := startRecord(t, append(specs, "--", program)...)
		if o := j.finish(); o.Status == 0 || o.Stdout != "" || !strings.Contains(o.Stderr, "CONFIG_KPROBE_EVENTS") {
			t.Errorf("without kprobes: %+v", o)
		}
		return
	}
	check(t, list.Close())
	events := readEvents(t, recordUnharmed(t, specs, program).Path)
	got := specHits(events)
	if !strings.HasSuffix(got["vfs_write"], "count=5 text=awake") || !strings.HasSuffix(got["vfs_write__return"], "5") {
		t.Errorf("got %v", got)
	}
	i := slices.IndexFunc(events, func(e traceEvent) bool { return e.Args["text"] == "awake" })
	if i < 0 || !slices.Contains(events[i].funcs(), "vfs_write") || !slices.Contains(events[i].funcs(), "main") {
		t.Errorf("the stack does not lead from vfs_write to main: %+v", events)
	}
}
