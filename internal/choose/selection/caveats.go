package selection

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// caveats says where the calls of a function's code are not the calls in the source.
func caveats(info *debuginfo.Info, fn *Func) (texts []string) {
	name := names.Short(fn.Name)
	if alsoInlined(info, fn.Func) {
		texts = append(texts,
			fmt.Sprintf("%[1]s seems to be inlined in places, and those are no calls; -e '%[1]s' probes them too", name))
	}
	// The linker folds functions whose code is equal. True aliases have like names: fopen, _IO_new_fopen.
	others := append([]string{fn.Symbol}, fn.Aliases...)
	if i := slices.IndexFunc(others, func(other string) bool {
		other = names.Short(other)
		return !strings.Contains(other, strings.Trim(name, "_")) && !strings.Contains(name, strings.Trim(other, "_"))
	}); i >= 0 && slices.Contains(others, fn.Name) {
		texts = append(texts, fmt.Sprintf("%s shares its code with %s, whose calls count as its own", name, names.Short(others[i])))
	}
	return texts
}

// alsoInlined guesses, without reading all the debug data, whether fn has inlined
// copies. Those need an abstract function, but so do clones and constructors.
func alsoInlined(info *debuginfo.Info, fn *objfile.Func) bool {
	d := info.FunctionAt(fn.Entry())
	if d == nil || !d.HasOrigin || !fn.Go && strings.Contains(fn.Symbol, ".") {
		return false
	}
	scope, name := path.Split(strings.ReplaceAll(d.Name, "::", "/"))
	return !strings.HasPrefix(path.Base(scope), strings.TrimPrefix(name, "~"))
}
