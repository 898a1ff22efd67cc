package e2e_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func confinedServer(t *testing.T) string { return liveProgram(t, "server.c", "-DCONFINED") }

// These are commands for it.
var (
	setGS          = fmt.Sprint("syscall ", unix.SYS_ARCH_PRCTL, " 0x1001 4096")
	forbidClock    = fmt.Sprint("syscall ", unix.SYS_PRCTL, " ", unix.PR_SET_TSC, " ", unix.PR_TSC_SIGSEGV)
	becomeSecret   = fmt.Sprint("syscall ", unix.SYS_PRCTL, " ", unix.PR_SET_DUMPABLE, " 0")
	forbidReboot   = fmt.Sprint("forbid ", unix.SYS_REBOOT)
	forbidMemfd    = fmt.Sprint("forbid ", unix.SYS_MEMFD_CREATE)
	forbidPointers = fmt.Sprint("forbid ", unix.SYS_PROCESS_VM_READV)
)

func TestRunningProcessThatCannotBePatchedIsLeftAlone(t *testing.T) {
	usePatches(t)
	for command, cause := range map[string]string{
		setGS:        "uses the register gs, which the patches need; use --engine uprobe",
		becomeSecret: "only root may patch it; run with sudo",
		forbidReboot: "reading that takes CAP_SYS_ADMIN; run with sudo",
	} {
		s := startServer(t, confinedServer(t))
		s.do(command)
		expectRefusal(t, s.pid, cause)
		if command != becomeSecret || os.Geteuid() == 0 { // else the test may not look either
			expectRestored(t, s.pid)
		}
		s.do("call 10", "threads 2")
		s.endUnharmed()
	}
}

// Its files do not show what such a program will do.
func TestTracingEndsBeforeAProgramTakesWhatPatchesNeed(t *testing.T) {
	usePatches(t)
	onBothServers(t, func(t *testing.T, trace serverTracer) {
		for command, cause := range map[string]string{setGS: "register gs", forbidClock: "forbids reading the clock"} {
			s := trace(t, confinedServer(t), "-f", "work")
			s.do("call 10", command, "call 1000")
			r, _ := s.end(t)
			if mentions(t, r.Stderr, cause); spellCalls(rowsOf(t, r.Path)) != "work=10" {
				t.Errorf("calls: %s", spellCalls(rowsOf(t, r.Path)))
			}
		}
	})
}

func TestPatchesObeyAFilterThatComesLater(t *testing.T) {
	usePatches(t)
	alpha, _ := lateLibraries(t)
	onBothServers(t, func(t *testing.T, trace serverTracer) {
		trace(t, confinedServer(t)).expectServed(t, "call 10", forbidPointers, "call 10", "threads 2", "load "+alpha, "fork 5")
	})
}

// attachAsRoot is attachPatches with the privileges of the test, which the server does not have.
func attachAsRoot(t *testing.T, s *liveServer, flags ...string) attachment {
	t.Helper()
	return attachPatches(t, s.pid, append([]string{"--engine=patch", "--on-full", "wait"}, flags...)...)
}

func TestRootReadsTheFilterOfARunningProcess(t *testing.T) {
	program := confinedServer(t)
	s := startServer(t, program)
	s.do(forbidReboot, forbidPointers)
	a := attachAsRoot(t, s)
	told := s.do("call 1000", "threads 2")
	r := a.detach(t)
	expectOwnCounts(t, r, told)
	mentions(t, r.Stderr, "behind pointers is not shown")
	expectRestored(t, s.pid)

	s.do(forbidMemfd)
	j, _ := startRecord(t, "--engine=patch", "-p", strconv.Itoa(s.pid), "--duration", "100ms")
	if o := j.finish(); o.Status != 1 || !strings.Contains(o.Stderr, "seccomp filter forbids") || !strings.Contains(o.Stderr, "--engine uprobe") {
		t.Errorf("%+v", o)
	}
	expectRestored(t, s.pid)
	s.do("call 10")
	s.endUnharmed()
}
