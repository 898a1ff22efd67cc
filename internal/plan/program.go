package plan

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gouprobe/gouprobe/internal/names"
	"github.com/gouprobe/gouprobe/internal/objfile"
)

// Program is the objects of one process. It is not safe for concurrent use.
type Program struct {
	// Strangers says that unknown programs may map the shared libraries.
	Strangers bool

	objects  []*Planner
	planners map[*objfile.File]*Planner
	imported nameSet
	used     map[string]bool
	defined  map[string][]located
	reach    map[*Planner]*reachability

	// The costlier findings are made on first use.
	code    func() codeSurvey
	hazard  func() string
	ban     func() string
	handled func() handlerReach
}

// Survey returns the program that consists of the given objects.
func Survey(objects []*objfile.File) *Program {
	p := &Program{
		planners: map[*objfile.File]*Planner{}, imported: nameSet{}, used: map[string]bool{},
		defined: map[string][]located{}, reach: map[*Planner]*reachability{},
	}
	for _, f := range objects {
		p.objects = append(p.objects, p.Planner(f))
		if !isRuntime(f) {
			for _, name := range f.Imports() {
				p.imported[name] = true
			}
		}
	}
	p.code, p.hazard = sync.OnceValue(p.surveyCode), sync.OnceValue(p.findHazard)
	p.ban, p.handled = sync.OnceValue(p.findBan), sync.OnceValue(p.findHandlerReach)
	return p
}

// Planner returns the planner of one of the program's objects.
func (p *Program) Planner(f *objfile.File) *Planner {
	if p.planners[f] == nil {
		p.planners[f] = New(f)
	}
	return p.planners[f]
}

// Imports reports whether the program, apart from its C runtime, uses a library
// function: imports it or, if linked statically, refers to its copy.
func (p *Program) Imports(name string) bool {
	used, ok := p.used[name]
	if !ok {
		used = p.imported[name] || slices.ContainsFunc(p.objects, func(o *Planner) bool {
			return isStatic(o.file) && len(o.refsByName(name)) > 0
		})
		p.used[name] = used
	}
	return used
}

// LoadsCode reports whether the program may load libraries while it runs.
func (p *Program) LoadsCode() bool { return slices.ContainsFunc(loadsCode, p.Imports) }

// Execs reports whether the program may start other programs.
func (p *Program) Execs() bool {
	// Go makes its system calls itself.
	return slices.ContainsFunc(execs, p.Imports) || slices.ContainsFunc(p.objects, func(o *Planner) bool {
		return o.file.IsGo() && (o.lookup("syscall.forkExec") != nil || o.lookup("syscall.Exec") != nil) ||
			isStripped(o.file)
	})
}

// Uretprobe reports whether replacing fn's return address can do no harm, and says why either way.
func (p *Program) Uretprobe(f *objfile.File, fn *objfile.Func) (safe bool, why string) {
	planner := p.Planner(f)
	if why := p.objectBan(f); why != "" {
		return false, why
	}
	if why := planner.Harmful(fn); why != "" {
		return false, why
	}
	if p.handled().covers(located{planner, fn}) {
		return false, "it may run in a signal handler on an alternate stack, where the kernel drops pending returns"
	}
	// The function's own calls come first: whether the program has a hazard can take all its code to tell.
	if p.reach[planner] == nil {
		p.reach[planner] = newReachability(planner, p.unsafeImport)
	}
	reaches := p.reach[planner].unsafe(fn)
	if reaches == "" {
		return true, "nothing that it calls unwinds or switches stacks"
	}
	hazard := "this library unwinds and switches stacks"
	if !isRuntime(f) {
		hazard = p.hazard()
	}
	if hazard != "" {
		return false, fmt.Sprintf("%s, and this function %s", hazard, reaches)
	}
	if why := checkTails(located{planner, fn}, p); why != "" {
		return false, why
	}
	return true, "nothing in the program unwinds or switches stacks"
}

// objectBan returns why no function of f may have a uretprobe, or "".
func (p *Program) objectBan(f *objfile.File) string {
	switch {
	case !isLibrary(f):
	case p.Strangers:
		return "unknown programs may use this library"
	case isSystem(f) && p.Execs():
		return "the program starts others, which may use this library"
	}
	return p.ban()
}

// findBan returns why the whole process must do without uretprobes, or "".
func (p *Program) findBan() string {
	for _, o := range p.objects {
		switch {
		case o.file.IsGo():
			return "Go reads return addresses when it moves a stack"
		case isStripped(o.file):
			return "a stripped static program may unwind or switch stacks unseen"
		}
	}
	if p.Imports("pthread_setcanceltype") && p.mayCancel() {
		return "a thread may be cancelled at any instruction"
	}
	// What a handler does, it does on top of any function at all.
	if why := p.unsafeHandler(); why != "" && p.hazard() != "" {
		return p.hazard() + ", and " + why
	}
	return ""
}

// unsafeHandler returns how a signal handler could reach a hazard, if there is one, or "".
func (p *Program) unsafeHandler() string {
	for _, o := range p.users() {
		handlers := o.signalHandlers()
		// Most installations without a handler in sight ignore a signal or restore its old action.
		// That is no excuse where the program has what handlers typically do harm with.
		if handlers.unknown || handlers.unresolved && slices.ContainsFunc(usedInHandlers, p.Imports) {
			return baseName(o.file) + " has signal handlers that cannot be found"
		}
		reach := newReachability(o, p.unsafeInHandler)
		for _, fn := range handlers.funcs {
			if why := reach.unsafe(fn); why != "" {
				return fmt.Sprintf("the signal handler %s %s", display(fn.Symbol), why)
			}
		}
	}
	return ""
}

// usedInHandlers are the hazards of crash reporters, profilers, preemptive fibers, and faults turned into exceptions.
var usedInHandlers = []string{"__cxa_throw", "backtrace", "_Unwind_Backtrace", "swapcontext", "setcontext", "pthread_exit"}

// users returns the objects other than the C runtime, whose hazards count only if they are used.
func (p *Program) users() []*Planner {
	return slices.DeleteFunc(slices.Clone(p.objects), func(o *Planner) bool { return isRuntime(o.file) })
}

func (p *Program) mayCancel() bool { return p.Imports("pthread_cancel") || p.LoadsCode() }

// findHazard returns why some calls in the process may be unwound, read or switched away from, or "".
func (p *Program) findHazard() string {
	for _, o := range p.users() {
		for _, name := range o.file.Imports() {
			if isHazard(name) || findsUnwindTables[name] {
				return fmt.Sprintf("%s uses %s", baseName(o.file), display(name))
			}
		}
		for _, needed := range o.file.Needed() {
			if !isRuntimeName(needed) && !slices.ContainsFunc(p.objects, func(q *Planner) bool {
				return q.file.Soname() == needed || filepath.Base(q.file.Path) == filepath.Base(needed)
			}) {
				return fmt.Sprintf("what %s does is not known", names.Escape(needed))
			}
		}
	}
	if p.LoadsCode() {
		return "the program loads unknown code"
	}
	return p.code().hazard
}

// maxSurveyed is the size of code beyond which an object is presumed to hold hazards.
const maxSurveyed = 16 << 20

// codeSurvey is what the instructions of all the program's functions show.
type codeSurvey struct {
	hazard      string
	needsReturn bool // some function uses its return address
}

func (p *Program) surveyCode() (s codeSurvey) {
	for _, o := range p.users() {
		switch {
		case o.code.TextSize() > maxSurveyed:
			return codeSurvey{hazard: baseName(o.file) + " is too large to search for stack switches"}
		case o.code.LooseCodeLoadsSP():
			return codeSurvey{hazard: baseName(o.file) + " has nameless code that switches stacks"}
		}
		for _, fn := range o.file.Funcs() {
			summary := o.summary(fn)
			if summary.hazard != "" {
				return codeSurvey{hazard: display(fn.Symbol) + " " + summary.hazard}
			}
			s.needsReturn = s.needsReturn || summary.needsReturn != "" && o.callable(fn) == nil
		}
	}
	return s
}

// anyNeedsReturn reports whether a function pointer may lead to a function that uses its return address.
func (p *Program) anyNeedsReturn() bool {
	return p.code().needsReturn || p.Imports("dlsym") || p.Imports("dlvsym")
}

// definitions returns the functions to which an import may be bound.
func (p *Program) definitions(name string) []located {
	found, ok := p.defined[name]
	if !ok {
		for _, o := range p.objects {
			if fn := o.lookup(name); fn != nil && fn.Exported {
				found = append(found, located{o, fn})
			}
		}
		p.defined[name] = found
	}
	return found
}

// interposed reports whether an object other than the C and C++ runtimes defines name.
func (p *Program) interposed(name string) bool {
	return slices.ContainsFunc(p.definitions(name), func(l located) bool {
		f := l.planner.file
		return !isRuntime(f) && !hasAnyPrefix(f.Soname(), "libstdc++.so", "libc++.so", "libc++abi.so")
	})
}

// unsafeImport returns why an import may unwind or switch stacks, in a process where something does.
func (p *Program) unsafeImport(name string) string {
	plain := plainName(name)
	switch {
	case isHazard(name):
		return "unwinds or switches stacks"
	case pureLibc[plain], isMath(plain), operatorDelete[name]:
	case !cancellationPoints[plain] && !stdio[plain]:
		return "may run other code"
	case p.mayCancel():
		return "is a cancellation point"
	case stdio[plain] && slices.ContainsFunc(stdioHooks, p.Imports):
		return "may run the program's callbacks"
	}
	if p.interposed(name) {
		return "is not the C library's own"
	}
	return ""
}

// unsafeInHandler also lets a signal handler end the process, jump out, or deal with signals.
func (p *Program) unsafeInHandler(name string) string {
	if (endsHandler[name] || isLongjmp(name) || isInstaller(name)) && !p.interposed(name) {
		return ""
	}
	if plain := plainName(name); (cancellationPoints[plain] || stdio[plain]) && !p.Imports("pthread_cancel") &&
		!p.interposed(name) {
		return ""
	}
	return p.unsafeImport(name)
}

func baseName(f *objfile.File) string { return names.Escape(filepath.Base(f.Path)) }

// isRuntime reports whether f is part of the C library, the loader or the compiler's unwinder.
func isRuntime(f *objfile.File) bool { return isRuntimeName(f.Soname()) }

func isRuntimeName(soname string) bool {
	return hasAnyPrefix(soname, "libc.so", "libm.so", "libmvec.so", "libpthread.so", "libdl.so", "librt.so", "libutil.so",
		"ld-linux", "ld-musl", "libc.musl", "libgcc_s.so", "linux-vdso")
}

func isLibrary(f *objfile.File) bool {
	return f.Type == elf.ET_DYN && (f.Soname() != "" ||
		f.Interp() == "" && (len(f.Needed()) > 0 || f.Entry() == 0 || strings.Contains(filepath.Base(f.Path), ".so")))
}

func isSystem(f *objfile.File) bool {
	return isRuntime(f) || hasAnyPrefix(f.Path, "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/local/lib/")
}

func isStatic(f *objfile.File) bool { return f.Interp() == "" && !isLibrary(f) }

// isStripped reports whether f is a static program whose library functions have no names.
func isStripped(f *objfile.File) bool {
	if !isStatic(f) || f.IsGo() {
		return false
	}
	madeUp := 0
	for _, fn := range f.Funcs() {
		if fn.MadeUp {
			madeUp++
		}
	}
	return 2*madeUp >= len(f.Funcs())
}
