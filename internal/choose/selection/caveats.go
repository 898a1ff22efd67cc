package selection

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// addCaveats says where the calls of a function's code are not the calls in the source.
func (b *builder) addCaveats(c choice) {
	name := names.Short(c.symbol)
	if b.alsoInlined(c.fn) {
		b.set.Caveats = append(b.set.Caveats,
			fmt.Sprintf("%[1]s seems to be inlined in places, and those are no calls; -e '%[1]s' probes them too", name))
	}
	// The linker folds functions whose code is equal. True aliases have like names: fopen, _IO_new_fopen.
	others := append([]string{c.fn.Symbol}, c.fn.Aliases...)
	if i := slices.IndexFunc(others, func(other string) bool {
		other = names.Short(other)
		return !strings.Contains(other, strings.Trim(name, "_")) && !strings.Contains(name, strings.Trim(other, "_"))
	}); i >= 0 && slices.Contains(others, c.symbol) {
		b.set.Caveats = append(b.set.Caveats, fmt.Sprintf("%s shares its code with %s, whose calls count as its own", name, names.Short(others[i])))
	}
}

// alsoInlined guesses, without reading all the debug data, whether fn has inlined
// copies. Those need an abstract function, but so do clones and constructors.
func (b *builder) alsoInlined(fn *objfile.Func) bool {
	d := b.info.FunctionAt(fn.Entry())
	if d == nil || !d.HasOrigin || !fn.Go && strings.Contains(fn.Symbol, ".") {
		return false
	}
	scope, name := path.Split(strings.ReplaceAll(d.Name, "::", "/"))
	return !strings.HasPrefix(path.Base(scope), strings.TrimPrefix(name, "~"))
}
