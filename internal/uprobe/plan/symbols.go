package plan

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// nameSet is a set of symbols.
type nameSet map[string]bool

func newNameSet(list string) nameSet {
	set := nameSet{}
	for name := range strings.FieldsSeq(list) {
		set[name] = true
	}
	return set
}

func (s nameSet) has(name string) bool { return s[name] }

// named reports whether any of fn's names passes the test.
func named(fn *objfile.Func, test func(string) bool) bool {
	return test(fn.Symbol) || slices.ContainsFunc(fn.Aliases, test)
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

var (
	// notCalled is code that is jumped or returned to, though its CFI may not say so.
	notCalled = newNameSet(`_start _dl_start_user __start_context __restore_rt __restore thread_start`)

	// usesCaller is the functions that return twice, or act on the address they are called from.
	usesCaller = newNameSet(`setjmp _setjmp __setjmp sigsetjmp __sigsetjmp getcontext swapcontext savectx
		vfork __vfork clone __clone clone3 __clone3 syscall
		dlopen dlmopen dlsym dlvsym dl_iterate_phdr mcount _mcount __fentry__`)

	loadsCode = []string{"dlopen", "dlmopen"}
	execs     = strings.Fields(`execl execle execlp execv execve execveat execvp execvpe fexecve
		posix_spawn posix_spawnp pidfd_spawn pidfd_spawnp system popen wordexp`)

	// takesHandler is the functions whose second argument is a signal handler.
	takesHandler = strings.Fields(`signal bsd_signal ssignal sysv_signal __sysv_signal sigset`)
	installers   = append([]string{"sigaction", "__sigaction"}, takesHandler...)

	// leadsToHandler is all that the C library offers for getting a signal handler: its
	// installers, cancellation, any system call, and any code that is not known in advance.
	leadsToHandler = newNameSet(strings.Join(installers, " ") + ` __libc_sigaction sigvec
		pthread_cancel pthread_setcanceltype syscall dlopen dlmopen __libc_dlopen_mode dlsym dlvsym`)

	movesPages = strings.Fields(`madvise __madvise posix_madvise mremap syscall`)
)

func growsGoStack(name string) bool { return strings.HasPrefix(name, "runtime.morestack") }
