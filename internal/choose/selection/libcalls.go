package selection

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Import is a function of another object, whose calls from this one are to be traced.
type Import struct {
	*flow.Import
	// Entries are the places at which those calls are seen. Each call passes one.
	Entries []*ImportEntry
	// Untimed is why one of its calls has no site at its return, or nil.
	Untimed error
	// Unsure says that some of them are tail calls, and may return to code without such a site.
	Unsure bool
}

// ImportEntry is the jump of a PLT stub, or an instruction that calls an import or jumps to it.
type ImportEntry struct {
	// In is the function that holds it. For a stub that is made up, and has PLT set.
	In   *objfile.Func
	Addr addr.Virt
	// Return is the return address that the instruction is about to push, or 0 for a jump.
	Return  addr.Virt
	Failure error
}

// Site returns the site of an entry, without its function and its values.
func (e *ImportEntry) Site() probetab.Site {
	site := probetab.Site{Addr: e.Addr, Entry: true, Return: e.Return}
	if e.Return != 0 {
		site.Pushed = -8
	}
	return site
}

// Describe returns the import as a probe table has it, without what concerns its returns.
func (im *Import) Describe() probetab.Func {
	// No other frame has an address in the middle of an instruction.
	at := im.Entries[0].Addr + 1
	if len(im.Stubs) > 0 {
		at = im.Stubs[0].Start
	}
	return probetab.Func{Symbol: im.Name, Ranges: []addr.Range{{Start: at, End: at}}, Import: true}
}

// Traced reports whether one of its entries has a site.
func (im *Import) Traced() bool {
	return slices.ContainsFunc(im.Entries, func(e *ImportEntry) bool { return e.Failure == nil })
}

// startupImports are called by the code that the toolchain adds to each object.
var startupImports = strings.Fields(`__libc_start_main __cxa_finalize __gmon_start__
	_ITM_registerTMCloneTable _ITM_deregisterTMCloneTable _Jv_RegisterClasses __register_frame_info __deregister_frame_info`)

// runtimePointers are imports to which the compiler stores pointers, for the unwinder and for calls that must not happen.
var runtimePointers = strings.Fields(`__gxx_personality_v0 __gcc_personality_v0 rust_eh_personality __cxa_pure_virtual __cxa_deleted_virtual`)

// ChooseImports adds the calls that the object makes into others, if they are asked for. It leaves out the
// functions that are traced in one of the libraries, since those show each call already.
func (c *Choice) ChooseImports(role Role, libraries []*flow.Object) {
	s := c.selector
	if len(s.imports) == 0 || len(s.opts.Objects) == 0 && role != Main {
		return
	}
	s.importers = append(s.importers, c.File)
	for _, found := range c.Code.Imports(func(name string) bool { return s.chooseImport(name) && !c.tracedIn(libraries, name) }) {
		c.Imports = append(c.Imports, withEntries(found))
	}
}

func (s *Selector) chooseImport(name string) (chosen bool) {
	fn := &objfile.Func{Symbol: name}
	for _, p := range s.imports {
		if _, ok := p.name(fn); ok && (p.text != everything || !slices.Contains(startupImports, name)) {
			p.matched, chosen = true, true
		}
	}
	if !chosen || s.notOwn(name) || s.excluded(fn) {
		return false
	}
	// A glob of -f that has this match needs no other in a system library.
	for _, p := range s.funcs {
		if _, ok := p.name(fn); ok && p.text != everything {
			p.matched, p.atHome = true, true
		}
	}
	return true
}

func (c *Choice) tracedIn(libraries []*flow.Object, name string) bool {
	return len(c.selector.funcs) > 0 && slices.ContainsFunc(libraries, func(library *flow.Object) bool {
		if library.File() == c.File || !c.selector.Wants(library.File(), Library) {
			return false
		}
		fn := library.Lookup(name)
		return fn != nil && fn.Exported && c.ChosenIn(library.File(), fn)
	})
}

var errConditional = errors.New("it is a conditional jump to a PLT stub that libraries may call too")

// withEntries chooses where the calls are seen. A stub sees all that come through it, even from code
// that cannot be analysed. But a canonical stub would also see those of other objects.
func withEntries(found *flow.Import) *Import {
	im := &Import{Import: found}
	for _, stub := range found.Stubs {
		if !found.Canonical {
			in := &objfile.Func{Symbol: found.Name + "@plt", Ranges: []addr.Range{stub.Range}, PLT: true}
			im.Entries = append(im.Entries, &ImportEntry{In: in, Addr: stub.Jump})
		}
	}
	for _, call := range found.Calls {
		if call.ByStub && !found.Canonical {
			continue
		}
		e := &ImportEntry{In: call.From, Addr: call.Addr, Failure: call.Unproved}
		if call.Conditional {
			e.Failure = errConditional
		} else if !call.Jumps {
			e.Return = call.Next
		}
		im.Entries = append(im.Entries, e)
	}
	return im
}

// CallFailure says of a call of an import where it is, and why it falls short.
func CallFailure(from *objfile.Func, at addr.Virt, why error) error {
	if from == nil || from.MadeUp {
		return fmt.Errorf("its call at %#x: %w", at, why)
	}
	return fmt.Errorf("its call at %#x in %s: %w", at, names.Short(from.Symbol), why)
}

// concludeImports adds the calls that are left out, or that lack their returns.
func (c *Choice) concludeImports(o *Outcome) {
	var pointed, unsure []string
	for _, im := range c.Imports {
		for _, e := range im.Entries {
			if e.Failure != nil {
				o.SkippedCalls = append(o.SkippedCalls, Skip{im.Name, CallFailure(e.In, e.Addr, e.Failure)})
			}
		}
		if im.Lost {
			o.SkippedCalls = append(o.SkippedCalls, Skip{im.Name, errors.New("its PLT stub has a form that is not known, such as a retpoline")})
		}
		if im.Pointed && !slices.Contains(runtimePointers, im.Name) {
			pointed = append(pointed, im.Name)
		}
		if im.Untimed != nil && im.Traced() {
			o.UntimedCalls = append(o.UntimedCalls, Skip{im.Name, im.Untimed})
		}
		if im.Unsure && im.Traced() {
			unsure = append(unsure, im.Name)
		}
	}
	if slices.Contains(c.selector.importers, c.File) && slices.ContainsFunc(c.File.Imports(), func(name string) bool { return name == "dlsym" || name == "dlvsym" }) {
		pointed = slices.Insert(pointed, 0, "what dlsym finds")
	}
	o.Pointed, o.Unsure = pointed, unsure
}

// noImport says that p matches no import, and what the user may have meant.
func (s *Selector) noImport(p *pattern) error {
	if p.text == everything {
		return fmt.Errorf("--libcalls finds no calls into other libraries in %s; in a static program, trace the library's functions with -f", listPaths(s.importers))
	}
	var have []string
	for _, f := range s.importers {
		for _, slot := range f.ImportSlots() {
			have = append(have, names.Short(slot.Name))
		}
	}
	return fmt.Errorf("no library function that is called in %s matches %q%s", listPaths(s.importers), p.text, names.Suggest(p.text, slices.Values(have)))
}
