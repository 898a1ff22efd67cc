package ends

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
)

// These bounds on the fetches of a helper site are within each engine's budget for results.
const (
	maxFetches = 24
	maxBytes   = 1024
)

// Keys returns the keys of some fetches, as in probetab.Func.
func Keys(args []fetch.Arg) (keys []string) {
	for _, arg := range args {
		keys = append(keys, key(arg))
	}
	return keys
}

// keyLists remembers what Keys has returned. A Go error alone takes dozens of fetches.
type keyLists map[string][]string

func (lists keyLists) of(args []fetch.Arg) []string {
	var id []byte
	for _, arg := range args {
		id = arg.AppendKey(id)
	}
	keys, known := lists[string(id)]
	if !known {
		keys = Keys(args)
		lists[string(id)] = keys
	}
	return keys
}

func key(arg fetch.Arg) string {
	if arg.Type == (fetch.Type{}) || arg.From == fetch.FromReg && (arg.Reg == x86.SP || arg.Reg >= x86.IP) {
		return "" // it depends on the site
	}
	if arg.Is(arg.Reg) && arg.Type == fetch.Word {
		return registerKeys[arg.Reg]
	}
	return arg.String()
}

// registerKeys are those of whole registers, which is what nearly all helper sites fetch.
var registerKeys = func() (keys [x86.IP]string) {
	for r := range x86.IP {
		keys[r] = fetch.Register(r).String()
	}
	return keys
}()

// union adds to some fetches those of more that are new, as far as there is room.
func union(args, more []fetch.Arg) []fetch.Arg {
	for _, arg := range more {
		bytes, k, known := arg.Type.Room(), key(arg), false
		for _, old := range args {
			bytes, known = bytes+old.Type.Room(), known || key(old) == k
		}
		if k != "" && !known && len(args) < maxFetches && bytes <= maxBytes {
			args = append(args, arg)
		}
	}
	return args
}

// inRegisters leaves out the fetches that follow pointers. They are not for a site that any function may return to.
func inRegisters(args []fetch.Arg) []fetch.Arg {
	return slices.DeleteFunc(slices.Clone(args), func(arg fetch.Arg) bool { return len(arg.Derefs) > 0 })
}

// anyResult returns the fetches for a result of unknown type.
func anyResult(wanted bool) []fetch.Arg {
	if !wanted {
		return nil
	}
	return []fetch.Arg{fetch.Register(x86.AX), fetch.Register(x86.DX), {From: fetch.FromVector, Type: fetch.Word}}
}
