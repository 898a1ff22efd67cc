package plan

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// Program is the objects of one process. It is not safe for concurrent use.
type Program struct {
	objects  []*Planner
	planners map[*objfile.File]*Planner
	imported nameSet
	used     map[string]bool
	// syscaller finds an object outside the runtime that enters the kernel by itself, or nil.
	syscaller func() *Planner
}

// Survey returns the program that consists of the given objects.
func Survey(objects []*objfile.File) *Program {
	p := &Program{planners: map[*objfile.File]*Planner{}, imported: nameSet{}, used: map[string]bool{}}
	for _, f := range objects {
		p.objects = append(p.objects, p.Planner(f))
		if !isRuntime(f) {
			for _, name := range f.Imports() {
				p.imported[name] = true
			}
		}
	}
	p.syscaller = sync.OnceValue(func() *Planner {
		for _, o := range p.objects {
			if !isRuntime(o.file) && o.code.MakesSyscalls() {
				return o
			}
		}
		return nil
	})
	return p
}

// Planner returns the planner of one of the program's objects.
func (p *Program) Planner(f *objfile.File) *Planner {
	if p.planners[f] == nil {
		p.planners[f] = New(f)
	}
	return p.planners[f]
}

// Imports reports whether the program, apart from its C and C++ runtime, uses a library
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

// MovesPages reports whether the program may discard or move pages of its own choice, such as those of its code.
func (p *Program) MovesPages() bool {
	return slices.ContainsFunc(movesPages, p.Imports) || p.syscaller() != nil
}

func baseName(f *objfile.File) string { return names.Escape(filepath.Base(f.Path)) }

// isRuntime reports whether f is part of the C or C++ library, the loader or the compiler's unwinder.
// These are trusted to do only what the program asks of them.
func isRuntime(f *objfile.File) bool { return isRuntimeName(f.Soname()) }

func isRuntimeName(soname string) bool {
	return hasAnyPrefix(soname, "libc.so", "libm.so", "libmvec.so", "libpthread.so", "libdl.so", "librt.so", "libutil.so",
		"ld-linux", "ld-musl", "libc.musl", "libgcc_s.so", "linux-vdso", "libstdc++.so", "libc++.so", "libc++abi.so")
}

func isLibrary(f *objfile.File) bool {
	return f.Type == elf.ET_DYN && (f.Soname() != "" ||
		f.Interp() == "" && (len(f.Needed()) > 0 || f.Entry() == 0 || strings.Contains(filepath.Base(f.Path), ".so")))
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
