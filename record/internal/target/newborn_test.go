package target

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/record/internal/cleanup"
)

func TestOnlyChildrenBornDuringAttachAreAdopted(t *testing.T) {
	// The shell starts a child and prints its id, once before the first line of input and once after it.
	shell := exec.Command("sh", "-c", `sleep 60 & a=$!; echo $a; read x; sleep 60 & echo $!; read x; kill $a $!`)
	in, _ := shell.StdinPipe()
	out, _ := shell.StdoutPipe()
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = in.Close(), shell.Wait() }()
	child := func() (pid int) {
		if _, err := fmt.Fscan(out, &pid); err != nil {
			t.Fatal(err)
		}
		return pid
	}
	older := child()
	target, err := New(Options{PIDs: []int{shell.Process.Pid}}, new(cleanup.Stack))
	if err != nil {
		t.Fatal(err)
	}
	newborn := target.WatchBirths()
	_, _ = fmt.Fprintln(in)
	younger := child()
	newborn.Adopt()
	newborn.Adopt()
	if tids, _ := target.Tasks(); !slices.Equal(newborn.Adopted(), []int{younger}) || !slices.Contains(tids, younger) || slices.Contains(tids, older) {
		t.Errorf("adopted %v, and the tasks are %v; want %d and not %d", newborn.Adopted(), tids, younger, older)
	}
}
