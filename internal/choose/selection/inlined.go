package selection

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
)

// Bounds that keep a large program from starting later.
const (
	maxInspected = 2000 // functions whose inlined code is looked at
	maxSearches  = 25   // through all symbols, for a function's out-of-line copy
)

// maxListed is how many names a message has.
const maxListed = 5

// inlinedAway says which of the program's own functions are missing from a recording of all of them,
// because the compiler has inlined every call. It returns "" if there are none.
func (c *Choice) inlinedAway() string {
	var entries []addr.Virt
	for _, fn := range c.Funcs {
		if len(entries) < maxInspected && (!fn.Go || !names.Standard(fn.Symbol)) {
			entries = append(entries, fn.Entry())
		}
	}
	candidates := c.withoutSymbols(c.Info.InlinedAround(entries, ownSource))
	var gone []string
	searched := 0
	for ; searched < min(len(candidates), maxSearches) && len(gone) < maxListed; searched++ {
		if name := candidates[searched]; !c.hasCopy(name) {
			gone = append(gone, name)
		}
	}
	if len(gone) == 0 {
		return ""
	}
	list := strings.Join(gone, ", ")
	if searched < len(candidates) {
		list += " and probably more"
	}
	return fmt.Sprintf("functions that were inlined away in %s, so that their time counts as their callers': %s; "+
		"-e NAME probes the inlined copies", c.File.Path, list)
}

// withoutSymbols returns the sorted names of the functions that would be traced, if the object had their symbols.
func (c *Choice) withoutSymbols(inlined []debuginfo.InlinedFunction) (found []string) {
	if len(inlined) == 0 {
		return nil
	}
	have := map[string]bool{}
	for _, fn := range c.File.Funcs() {
		have[names.WithoutClones(fn.Symbol)] = true
	}
	for _, f := range inlined {
		fn := &objfile.Func{Symbol: f.Symbol, Aliases: []string{f.Name}, Go: f.Language == debuginfo.LangGo}
		if !have[f.Symbol] && (!fn.Go || !names.Standard(f.Name) && !goClosure.MatchString(f.Name)) &&
			!survey.Boilerplate(c.File, fn) && !c.selector.excluded(fn) {
			found = append(found, f.Name)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

var (
	templateArgs = regexp.MustCompile(`<.*>`)
	goClosure    = regexp.MustCompile(`(\.func|\.deferwrap|\.gowrap|-range)\d`)
)

// hasCopy reports whether some symbol may be that of a function. DWARF does not give the symbols of
// constructors, nor gcc's those of static C++ functions, and it spells template arguments in its own way.
func (c *Choice) hasCopy(name string) bool {
	p := pattern{Pattern: names.Glob(templateArgs.ReplaceAllString(name, "<*>"))}
	return slices.ContainsFunc(c.File.Funcs(), func(fn *objfile.Func) bool {
		_, matched := p.name(fn)
		return matched
	})
}

// ownSource reports whether a source file is not one of the system's or of a toolchain's.
func ownSource(path string) bool {
	return path != "" && !slices.ContainsFunc([]string{
		"/usr/include/", "/usr/local/include/", "/usr/lib/", "/include/c++/", "/lib/gcc/", "/lib/clang/", "/rustc/", "/rust/deps/", "<",
	}, func(part string) bool { return strings.Contains(path, part) })
}
