package objfile

import (
	"cmp"
	"debug/elf"
	"path/filepath"
	"strings"
)

// The ELF type does not tell a program from a library: both may be ET_DYN, and both may name a loader.

// IsLibrary reports whether the file is a shared library.
func (f *File) IsLibrary() bool {
	return f.Type == elf.ET_DYN && (f.Soname() != "" ||
		f.Interp() == "" && (len(f.Needed()) > 0 || f.Entry() == 0 || strings.Contains(filepath.Base(f.Path), ".so")))
}

// IsStatic reports whether the file is a program that runs without a loader.
func (f *File) IsStatic() bool { return f.Interp() == "" && !f.IsLibrary() }

// IsProgram reports whether the file is certainly a program. One that is static and position-independent is not recognised.
func (f *File) IsProgram() bool { return f.Type == elf.ET_EXEC || f.Interp() != "" && f.Soname() == "" }

// IsLoader reports whether the file is a dynamic loader: glibc's, or musl's, which is its C library too.
func (f *File) IsLoader() bool {
	if f.Type != elf.ET_DYN || f.Interp() != "" || len(f.Needed()) > 0 || f.Entry() == 0 {
		return false
	}
	name := cmp.Or(f.Soname(), filepath.Base(f.Path))
	return strings.HasPrefix(name, "ld-") || strings.HasPrefix(name, "libc.musl-") || name == "libc.so"
}
