package main

import (
	"strings"
	"testing"
)

// An earlier release wrote the layouts in this recording. A shared_ptr must be recognised in them too.
func TestSharedPointersOfAKeptRecordingCompareWithNULL(t *testing.T) {
	keptRecordings(t)
	listing := outputOf(t, "script -i v4/containers.data -f t_shared --where v!=NULL")
	if n := strings.Count(listing, "use_count="); n != 2 {
		t.Errorf("%d calls have an owner, want 2:\n%s", n, listing)
	}
}
