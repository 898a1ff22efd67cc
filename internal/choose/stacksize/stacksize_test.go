package stacksize

import (
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

func TestNeeds(t *testing.T) {
	const (
		omit, keep = "gcc -O2 -fomit-frame-pointer", "gcc -O2 -fno-omit-frame-pointer"
		everything = "main big below_big recursive below_recursion compare in_callback thread in_thread in_table"
		chain      = -1
	)
	for _, c := range []struct {
		command, traced, name string
		least, most           int
	}{
		{omit, "below_big", "below_big", 2300, 2700},
		{omit + " -fno-pie -no-pie", "below_big", "below_big", 2300, 2700},
		{omit, "below_big main", "below_big", 2000, 2100},
		{omit, "below_big big", "below_big", 8, 8},
		{keep, "below_big big", "below_big", chain, chain},
		{omit, "below_recursion", "below_recursion", 8192, 8192},
		{keep, "below_recursion", "below_recursion", chain, chain},
		{omit, "in_callback", "in_callback", 8192, 8300},
		{keep + " -fno-pie -no-pie", "in_callback", "in_callback", 8192, 8300},
		{omit, "in_thread", "in_thread", 512, 600},
		{omit, "in_table", "in_table", 8192, 8192},
		{omit, everything, "main", 512, 512},
		{omit, everything, "recursive", 8, 8},
		{omit, everything, "compare", 4096, 4096},
		{omit, everything, "in_table", 512, 512},
	} {
		words := strings.Fields(c.command)
		f := testobj.Open(t, testenv.Build(t, words[0], "stacksize/stacks.c", words[1:]...))
		names := strings.Fields(c.traced)
		traced := slices.DeleteFunc(slices.Clone(f.Funcs()), func(fn *objfile.Func) bool { return !slices.Contains(names, fn.Symbol) })
		if len(traced) != len(names) {
			t.Fatalf("%s: found %d of %s", c.command, len(traced), c.traced)
		}
		at := slices.IndexFunc(traced, func(fn *objfile.Func) bool { return fn.Symbol == c.name })
		need := Needs(flow.New(f), traced, Options{})[at]
		if want := c.most == 8 || c.traced == "below_big big"; need.CallersTraced != want {
			t.Errorf("%s, tracing %s: %s needs %+v, want CallersTraced %v", c.command, c.traced, c.name, need, want)
		}
		if need.Chain {
			need.Bytes = chain
		}
		if need.Bytes < c.least || need.Bytes > c.most {
			t.Errorf("%s, tracing %s: %s needs %+v, want %d to %d", c.command, c.traced, c.name, need, c.least, c.most)
		}
		if Needs(flow.New(f), traced, Options{MidRun: true})[at].CallersTraced {
			t.Errorf("%s, tracing %s: %s counts on a caller whose entry may be missing", c.command, c.traced, c.name)
		}
	}
}
