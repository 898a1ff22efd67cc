// Package survey finds out from a program's files what it may do when it runs, and which of its functions are its own.
package survey

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// The library functions by which a program does what the methods below ask about.
var (
	loadsCode = []string{"dlopen", "dlmopen"}
	execs     = strings.Fields(`execl execle execlp execv execve execveat execvp execvpe fexecve
		posix_spawn posix_spawnp pidfd_spawn pidfd_spawnp system popen wordexp`)
	movesPages = strings.Fields(`madvise __madvise posix_madvise mremap syscall`)

	// SignalAndItsLike is the functions whose second argument is a signal handler.
	SignalAndItsLike = strings.Fields(`signal bsd_signal ssignal sysv_signal __sysv_signal sigset`)
	// HandlerInstallers is all the functions whose purpose is to install one.
	HandlerInstallers = append([]string{"sigaction", "__sigaction"}, SignalAndItsLike...)

	// leadsToHandler is all that the C library offers for getting a signal handler: its
	// installers, cancellation, any system call, and any code that is not known in advance.
	leadsToHandler = slices.Concat(HandlerInstallers, strings.Fields(`__libc_sigaction sigvec
		pthread_cancel pthread_setcanceltype syscall dlopen dlmopen __libc_dlopen_mode dlsym dlvsym`))
)

// Program is the objects of one process. It is not safe for concurrent use.
type Program struct {
	files    []*objfile.File
	code     map[*objfile.File]*flow.Object
	imported map[string]bool
	used     map[string]bool
	// syscaller finds an object outside the runtime that enters the kernel by itself, or nil.
	syscaller func() *objfile.File
}

// Of returns the program that consists of the given objects.
func Of(files []*objfile.File) *Program {
	p := &Program{files: files, code: map[*objfile.File]*flow.Object{}, imported: map[string]bool{}, used: map[string]bool{}}
	for _, f := range files {
		p.code[f] = flow.New(f)
		if !isRuntime(f) {
			for _, name := range f.Imports() {
				p.imported[name] = true
			}
		}
	}
	p.syscaller = sync.OnceValue(func() *objfile.File {
		for _, f := range files {
			if !isRuntime(f) && p.code[f].MakesSyscalls() {
				return f
			}
		}
		return nil
	})
	return p
}

// Code returns the code of one of the program's objects. It keeps what has been analysed.
func (p *Program) Code(f *objfile.File) *flow.Object { return p.code[f] }

// Imports reports whether the program, apart from its C and C++ runtime, uses a library
// function: imports it or, if linked statically, refers to its copy.
func (p *Program) Imports(name string) bool {
	used, ok := p.used[name]
	if !ok {
		used = p.imported[name] || slices.ContainsFunc(p.files, func(f *objfile.File) bool {
			return f.IsStatic() && len(p.code[f].RefsByName(name)) > 0
		})
		p.used[name] = used
	}
	return used
}

// LoadsCode reports whether the program may load libraries while it runs.
func (p *Program) LoadsCode() bool { return slices.ContainsFunc(loadsCode, p.Imports) }

// Execs reports whether the program may start other programs.
func (p *Program) Execs() bool {
	return slices.ContainsFunc(execs, p.Imports) || slices.ContainsFunc(p.files, func(f *objfile.File) bool {
		// Go makes its system calls itself.
		return f.IsGo() && (p.code[f].Lookup("syscall.forkExec") != nil || p.code[f].Lookup("syscall.Exec") != nil) || isStripped(f)
	})
}

// MovesPages reports whether the program may discard or move pages of its own choice, such as those of its code.
func (p *Program) MovesPages() bool {
	return slices.ContainsFunc(movesPages, p.Imports) || p.syscaller() != nil
}

// SignalHandlers returns why the program may come to have a signal handler, or "".
// That takes a system call, by the program's own code or by the C library at its request.
func (p *Program) SignalHandlers() string {
	for _, f := range p.files {
		if isRuntime(f) {
			continue
		}
		for _, name := range f.Imports() {
			if slices.Contains(leadsToHandler, name) {
				return fmt.Sprintf("%s uses %s, so a signal handler may interrupt any function", baseName(f), name)
			}
		}
		for _, needed := range f.Needed() {
			if !isRuntimeName(needed) && !p.has(needed) {
				return fmt.Sprintf("what %s does is not known", names.Escape(needed))
			}
		}
	}
	if f := p.syscaller(); f != nil {
		return baseName(f) + " makes system calls of its own, so a signal handler may interrupt any function"
	}
	return ""
}

func (p *Program) has(library string) bool {
	return slices.ContainsFunc(p.files, func(f *objfile.File) bool {
		return f.Soname() == library || filepath.Base(f.Path) == filepath.Base(library)
	})
}

func baseName(f *objfile.File) string { return names.Escape(filepath.Base(f.Path)) }

// isRuntime reports whether f is part of the C or C++ library, the loader or the compiler's unwinder.
// These are trusted to do only what the program asks of them.
func isRuntime(f *objfile.File) bool { return isRuntimeName(f.Soname()) }

func isRuntimeName(soname string) bool {
	return hasAnyPrefix(soname, "libc.so", "libm.so", "libmvec.so", "libpthread.so", "libdl.so", "librt.so", "libutil.so",
		"ld-linux", "ld-musl", "libc.musl", "libgcc_s.so", "linux-vdso", "libstdc++.so", "libc++.so", "libc++abi.so")
}

// isStripped reports whether f is a static program whose library functions have no names.
func isStripped(f *objfile.File) bool {
	if !f.IsStatic() || f.IsGo() {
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
