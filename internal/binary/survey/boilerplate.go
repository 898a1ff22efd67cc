package survey

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

var startup = strings.Fields(`_start _init _fini frame_dummy register_tm_clones deregister_tm_clones __do_global_dtors_aux
	__do_global_ctors_aux __do_init __do_fini __libc_csu_init __libc_csu_fini _dl_relocate_static_pie call_weak_fn
	__gmon_start__`)

// Boilerplate reports whether fn comes from the toolchain and not from the program's author:
// start-up stubs, PLT entries, thunks, and the Go and Rust runtimes.
func Boilerplate(f *objfile.File, fn *objfile.Func) bool {
	name := fn.Symbol
	switch {
	case fn.PLT, fn.Fragment, slices.Contains(startup, name), len(fn.Ranges) > 0 && fn.Entry() == f.Entry():
		return true
	case fn.Go:
		return fn.GoAsm || !strings.Contains(name, ".") ||
			hasAnyPrefix(name, "runtime.", "runtime/", "internal/", "type:", "type.", "go:")
	case f.IsGo() && hasAnyPrefix(name, "_cgo_", "x_cgo_", "crosscall", "threadentry", "fatalf"):
		return true
	}
	if names.IsRust(name) {
		return names.Standard(name)
	}
	return hasAnyPrefix(name, "__x86_indirect_thunk", "__x86_return_thunk", "__llvm_retpoline_",
		"__rust_", "__rdl_", "__rg_", "rust_eh_personality", "rust_begin_unwind", "rust_panic", "rust_oom")
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
