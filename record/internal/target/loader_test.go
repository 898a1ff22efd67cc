package target

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitLoaderArgs(t *testing.T) {
	for _, c := range []struct{ args, options, program string }{
		{"./app --preload x", "", "./app"},
		{"--inhibit-cache --library-path /opt ./app a", "--inhibit-cache --library-path /opt", "./app"},
		{"--argv0 name -- --app", "--argv0 name", "--app"},
		{"--preload", "--preload", ""},
	} {
		if options, program := splitLoaderArgs(strings.Fields(c.args)); strings.Join(options, " ") != c.options || program != c.program {
			t.Errorf("%q: options %q and program %q", c.args, options, program)
		}
	}
}

func FuzzSplitLoaderArgs(f *testing.F) {
	f.Add("--argv0 name -- ./app a")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Fields(line)
		if options, program := splitLoaderArgs(args); program != "" && !slices.Contains(args[len(options):], program) {
			t.Errorf("%q: program %q does not follow options %q", args, program, options)
		}
	})
}
