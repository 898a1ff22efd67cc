package e2e_test

import (
	"slices"
	"strings"
	"testing"
)

// expectSignalModes runs modes of testdata/live/signals.cc, each as a subtest.
func expectSignalModes(t *testing.T, trace tracer, program string, flags []string, modes string) {
	for mode := range strings.FieldsSeq(modes) {
		t.Run(mode, func(t *testing.T) {
			r, told := trace(t, flags, program, mode, signalPeriod())
			expectOwnCounts(t, r, told)
			// These modes have hundreds of signals, in a loop that is mostly stubs.
			if aimed := []string{"millions", "jumps", "backtraces"}; slices.Contains(aimed, mode) && figures(t, told, `(\d+) signals came in a stub`)[0] == 0 {
				t.Error("no signal has interrupted a stub, so this shows nothing")
			}
		})
	}
}

const (
	handlerModes   = "static-stack stack-in-main nested jumps"
	unwindingModes = "backtraces exceptions cancellations"
	faultModes     = "fault-retry fault-jump fault-backtrace fault-throw"
)

func TestPatchesBearTwentyThousandSignalsASecond(t *testing.T) {
	usePatches(t)
	launchedAndAttached(t, func(t *testing.T, trace tracer) {
		expectSignalModes(t, trace, liveProgram(t, "signals.cc"), nil, "millions")
	})
}

func TestPatchesBearHandlers(t *testing.T) {
	usePatches(t)
	launchedAndAttached(t, func(t *testing.T, trace tracer) {
		expectSignalModes(t, trace, liveProgram(t, "signals.cc"), nil, handlerModes)
	})
}

// The record that the signal interrupts stays incomplete for as long as the handler runs.
func TestHandlerMakesMoreCallsThanARingHolds(t *testing.T) {
	usePatches(t)
	expectSignalModes(t, byLaunching, liveProgram(t, "signals.cc"), []string{"-m", "16K"}, "flood")
}

func TestUnwindersGetThroughStubs(t *testing.T) {
	usePatches(t)
	launchedAndAttached(t, func(t *testing.T, trace tracer) {
		expectSignalModes(t, trace, liveProgram(t, "signals.cc"), nil, unwindingModes)
	})
}

func TestFaultsInMovedInstructions(t *testing.T) {
	usePatches(t)
	launchedAndAttached(t, func(t *testing.T, trace tracer) {
		expectSignalModes(t, trace, liveProgram(t, "signals.cc"), nil, faultModes)
	})
}

func TestPatchesBearSignalsInAStaticProgram(t *testing.T) {
	usePatches(t)
	program := liveProgram(t, "signals.cc", "-static")
	own := strings.Fields("-f work -f calls -f spin -f load -f on_* -f until_* -f one_by_one -f guarded")
	expectSignalModes(t, byLaunching, program, own, handlerModes+" "+unwindingModes+" "+faultModes)
	t.Run("attached", func(t *testing.T) { expectSignalModes(t, byAttaching, program, own, "backtraces") })
	t.Run("with the unwinder traced", func(t *testing.T) { expectSignalModes(t, byLaunching, program, nil, "cancellations") })
}

func TestPatchesBearNonCallExceptions(t *testing.T) {
	usePatches(t)
	program := liveProgram(t, "signals.cc", "-fnon-call-exceptions")
	for _, mode := range []string{"exceptions", "fault-throw"} {
		r, told := byLaunching(t, nil, program, mode, signalPeriod())
		expectOwnCounts(t, r, told, "load")
	}
}

func TestKernelPatchedHandlersUnwind(t *testing.T) {
	usePatches(t)
	expectSignalModes(t, byLaunching, liveProgram(t, "signals.cc"), []string{"--call-graph", "none"}, "fault-backtrace fault-throw")
}
