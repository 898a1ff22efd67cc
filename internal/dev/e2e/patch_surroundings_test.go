package e2e_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestPatchesKeepWhatCallersRelyOn(t *testing.T) {
	usePatches(t)
	launchedAndAttached(t, func(t *testing.T, trace tracer) {
		r, told := trace(t, []string{"--exclude", "main"}, liveProgram(t, "registers.c"))
		expectOwnCounts(t, r, told)
	})
}

func TestObjectWithoutFreeAddressesNearbyIsLeftAlone(t *testing.T) {
	usePatches(t)
	needAttaching(t)
	s := startServer(t, liveProgram(t, "server.c"))
	s.do("crowd")
	j, path := startRecord(t, "-p", strconv.Itoa(s.pid), "-x", s.program, "-x", "libc.so*", "-f", "work", "-f", "getppid")
	inObject := func(name string) func(string) bool {
		return func(change string) bool { return strings.Contains(change, name) }
	}
	eventually(t, "the recorder has patched libc", func() bool {
		if j.ended() {
			t.Fatalf("the recorder has not attached: %+v", j.finish())
		}
		return slices.ContainsFunc(changesIn(t, s.pid), inObject("libc.so")) && !underPtrace(s.pid)
	})
	if changes := changesIn(t, s.pid); slices.ContainsFunc(changes, inObject(s.program)) {
		t.Errorf("the program is changed: %q", changes)
	}
	s.do("call 5", "getppid 7")
	r := attachment{j, path}.detach(t)
	if mentions(t, r.Stderr, "within 2 GiB"); spellCalls(rowsOf(t, path)) != "getppid=7" {
		t.Errorf("calls: %s", spellCalls(rowsOf(t, path)))
	}
	expectRestored(t, s.pid)
	s.endUnharmed()
}

func TestPatchedProgramClosesAllDescriptors(t *testing.T) {
	usePatches(t)
	alpha, _ := lateLibraries(t)
	onBothServers(t, func(t *testing.T, trace serverTracer) {
		trace(t, liveProgram(t, "server.c"), "-m", "64K").expectServed(t,
			"call 5", "close-all", "call 50000", "threads 3", "load "+alpha, "unload", "close-all", "exec", "close-all", "fork 5")
	})
}

func TestPatchesUnderSanitizers(t *testing.T) {
	usePatches(t)
	alpha, _ := lateLibraries(t)
	commands := []string{"call 1000", "threads 3", "signals 10", "load " + alpha, "unload", "fork 5", "leak"}
	onBothServers(t, func(t *testing.T, trace serverTracer) {
		t.Run("address", func(t *testing.T) {
			// The leak check stops the program's threads with ptrace.
			o := trace(t, liveProgram(t, "server.c", "-fsanitize=address")).expectServed(t, commands...)
			mentions(t, o.Stderr, "LeakSanitizer: detected memory leaks", "77 byte(s) leaked in 1 allocation(s)")
		})
		t.Run("thread", func(t *testing.T) {
			o := trace(t, liveProgram(t, "server.c", "-fsanitize=thread")).expectServed(t, commands...)
			if o.Status != 0 || strings.Contains(o.Stderr, "ThreadSanitizer") {
				t.Errorf("%+v", o)
			}
		})
	})
}

// After PR_SET_MDWE no mapping can be writable and executable, or become executable. Children and execs inherit that.
func TestPatchesWhereMemoryCannotBecomeExecutable(t *testing.T) {
	usePatches(t)
	program := liveProgram(t, "server.c")
	alpha, _ := lateLibraries(t)
	commands := []string{"call 100", "load " + alpha, "unload", "threads 2", "exec", "call 100", "fork 5"}
	restrict := func(t *testing.T, s *liveServer) {
		if !strings.Contains(s.do("mdwe"), "mdwe gives 0") {
			testenv.Missing(t, "this kernel has no PR_SET_MDWE")
		}
	}
	t.Run("launched", func(t *testing.T) {
		s := launchServer(t, program)
		restrict(t, s.liveServer)
		s.expectServed(t, commands...)
	})
	t.Run("attached", func(t *testing.T) {
		s := startServer(t, program)
		restrict(t, s)
		expectOneAttachment(t, s, commands...)
		s.endUnharmed()
	})
}

func TestAnotherTracersBreakpointInAWindow(t *testing.T) {
	usePatches(t)
	program := liveProgram(t, "server.c", "-no-pie")
	for _, offset := range []int64{0, 4} { // the function's first two instructions
		s, at := startServer(t, program), int64(symbolAddress(t, program, "unused"))+offset
		memory, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", s.pid), os.O_RDWR, 0)
		check(t, err)
		t.Cleanup(func() { _ = memory.Close() })
		write := func(b []byte) {
			_, err := memory.WriteAt(b, at)
			check(t, err)
		}
		function := func() string { return fmt.Sprintf("%x", readAt(t, memory.Name(), at-offset, 16)) }
		original := readAt(t, memory.Name(), at, 1)
		write([]byte{0xcc})
		before := function()

		a := attachPatches(t, s.pid, "--on-full", "wait")
		told, during := s.do("call 100"), function()
		r := a.detach(t)
		mentions(t, r.Stderr, "unused: ")
		expectOwnCounts(t, r, told)
		if after := function(); during != before || after != before {
			t.Errorf("the function was %s, then %s, and is %s", before, during, after)
		}
		write(original)
		expectRestored(t, s.pid)
		s.endUnharmed()
	}
}
