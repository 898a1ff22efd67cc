// Package recordextra gives the gouprobe command the parts of package record that are no public API.
//
// Package record sets the functions, so a caller must import that too.
package recordextra

import "time"

// Hints are the facts from which the command suggests other flags. They are set once the recording is done.
type Hints struct {
	ProbeTime time.Duration // an estimate of the time that all threads spent in uprobes
	CanPatch  bool          // nothing that was asked for needs uprobes
	Standard  bool          // some traced function is a standard library's, which --own would leave out
}

var (
	// HintsOf returns the hints in a record.Stats.
	HintsOf func(stats any) Hints

	// ListPatches makes the Explain of a *record.Options also get each function's patch as assembly (-vv).
	ListPatches func(options any)
)
