package e2e_test

import (
	"regexp"
	"slices"
	"testing"
)

// The libraries count the calls in their constructors and destructors too.
func TestPatchesReachLateLibrariesBeforeTheirConstructors(t *testing.T) {
	usePatches(t)
	alpha, beta := lateLibraries(t)
	onBothServers(t, func(t *testing.T, trace serverTracer) {
		trace(t, liveProgram(t, "server.c")).expectServed(t, "busy "+signalPeriod(), "load "+alpha, "count 1", "load-in-thread "+beta, "fork 5")
	})
}

func TestPatchesBearLibrariesAtAReusedAddress(t *testing.T) {
	usePatches(t)
	alpha, beta := lateLibraries(t)
	both := []string{"load " + alpha, "unload", "load " + beta, "unload"}
	onBothServers(t, func(t *testing.T, trace serverTracer) {
		s := trace(t, liveProgram(t, "server.c"))
		s.do(slices.Repeat(both, 2)...)
		early := mappingsOf(t, s.pid)
		addresses := regexp.MustCompile(`loaded at \S+`).FindAllString(s.do(slices.Repeat(both, 10)...), -1)
		if len(slices.Compact(slices.Clone(addresses))) == len(addresses) {
			t.Errorf("no library has taken the address of the other, so this shows nothing: %q", addresses)
		}
		if late := mappingsOf(t, s.pid); len(late) > len(early)+4 {
			t.Errorf("the mappings pile up, from\n%x\nto\n%x", early, late)
		}
		s.expectServed(t, "call 1")
	})
}

// A recorder that wrote back the first library's bytes would break the second.
func TestDetachingSparesTheLibraryThatTookAnAddress(t *testing.T) {
	usePatches(t)
	alpha, beta := lateLibraries(t)
	s := startServer(t, liveProgram(t, "server.c"))
	s.do("load " + alpha)
	expectOneAttachment(t, s, "unload", "load "+beta)
	expectOneAttachment(t, s, "unload", "call 1")
	s.do("load " + alpha)
	s.endUnharmed()
}
