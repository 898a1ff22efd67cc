package plan

import "strings"

// usesCaller is the functions that return twice, or act on the address they are called from.
var usesCaller = strings.Fields(`setjmp _setjmp __setjmp sigsetjmp __sigsetjmp getcontext swapcontext savectx
	vfork __vfork clone __clone clone3 __clone3 syscall
	dlopen dlmopen dlsym dlvsym dl_iterate_phdr mcount _mcount __fentry__`)
