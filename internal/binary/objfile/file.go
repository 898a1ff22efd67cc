// Package objfile reads x86-64 ELF programs and libraries: their layout,
// functions, imports and USDT markers, and where their debug data is.
//
// Files may be damaged or untrusted. Whatever cannot be read is reported as absent. Everything
// beyond the headers is read on first use.
package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/objfile/spans"
)

var le = binary.LittleEndian

// ErrNotELF is wrapped by the error for a file that is neither an ELF file nor a script.
var ErrNotELF = errors.New("not an ELF file")

var errUnsupported = errors.New("only x86-64 programs and libraries are supported")

// ScriptError is the error for a file that starts with "#!".
type ScriptError struct {
	Interpreter string // the first word after "#!"
	arg         string // the rest of that line
}

func (e *ScriptError) Error() string {
	return fmt.Sprintf("not a binary but a script, run by %q; its interpreter is what can be traced",
		strings.TrimSpace(e.Interpreter+" "+e.arg))
}

// Options say where a file's debug data is looked for.
type Options struct {
	Name       string   // the path as the process names it, if that differs
	Root       string   // what the process's paths are relative to: /proc/PID/root, --symfs
	DebugDirs  []string // searched before /usr/lib/debug
	Debuginfod bool     // ask the servers in DEBUGINFOD_URLS, if it is set
}

// File is an open ELF file. Its methods are safe for concurrent use. The byte
// slices they return are read-only and valid until Close, as is the CFI table;
// strings, Funcs and all else stay valid. Returned slices are shared: do not change them.
type File struct {
	Path string   // Options.Name, or else the path that was opened
	Type elf.Type // ET_EXEC or ET_DYN; for debug files also ET_REL

	options  Options
	osFile   *os.File // nil for a file in memory
	data     []byte
	entry    addr.Virt
	segments []elf.Prog64
	loads    []elf.Prog64
	sections []*section
	text     spans.Map[*section] // the executable sections

	closeOnce sync.Once
	mu        sync.Mutex
	children  []*File // closed with this file

	buildID  lazy[string]
	dynamic  lazy[[]elf.Dyn64]
	dynsym   lazy[rawSymbols]
	imports  lazy[[]string]
	separate lazy[*File]
	alt      lazy[*File]
	frames   lazy[*cfi.Table]
	symbols  lazy[symbolTable]
	funcs    lazy[*funcTable]
	golang   lazy[*goTable]
	slots    lazy[map[addr.Virt]string]
	pointers lazy[[]addr.Virt]
	versions lazy[map[namedAddress][]string]
}

type lazy[T any] struct {
	once  sync.Once
	value T
}

func (l *lazy[T]) get(load func() T) T {
	l.once.Do(func() { l.value = load() })
	return l.value
}

// Open opens a program or shared library.
func Open(path string) (*File, error) { return OpenWith(path, Options{}) }

// OpenWith is Open with options. The path is opened as it is, without o.Root.
func OpenWith(path string, o Options) (*File, error) {
	f, err := openELF(path, o)
	if err != nil {
		return nil, err
	}
	if f.Type != elf.ET_EXEC && f.Type != elf.ET_DYN {
		_ = f.Close()
		return nil, fmt.Errorf("%s: an ELF file of type %v, which cannot be run: %w", f.Path, f.Type, errUnsupported)
	}
	return f, nil
}

// OpenDebug opens an ELF file of any type for its sections, such as a .dwo or .dwp file.
func OpenDebug(path string) (*File, error) { return openELF(path, Options{}) }

// Parse reads an ELF image in memory, such as the vDSO. The File keeps data.
func Parse(data []byte, o Options) (*File, error) {
	f := &File{Path: o.Name, options: o, data: data}
	if err := f.readHeaders(); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	return f, nil
}

func openELF(path string, o Options) (*File, error) {
	if o.Name == "" {
		o.Name = path
	}
	file, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	if size == 0 {
		_ = file.Close()
		return nil, fmt.Errorf("%s: %w: it is empty", o.Name, ErrNotELF)
	}
	// A private mapping could be given the breakpoints of uprobes (valid_vma in kernel/events/uprobes.c).
	data, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("map %s: %w", o.Name, err)
	}
	f, err := Parse(data, o)
	if err != nil {
		_ = unix.Munmap(data)
		_ = file.Close()
		return nil, err
	}
	f.osFile = file
	return f, nil
}

// openRegular checks that path is a regular file before it opens it, since opening a device has
// side effects and opening a FIFO blocks. It checks again afterwards, in case the path has changed.
func openRegular(path string) (*os.File, int64, error) {
	irregular := fmt.Errorf("%s: %w: it is not a regular file", path, ErrNotELF)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, irregular
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = irregular
	}
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

func (f *File) readHeaders() error {
	if line, ok := bytes.CutPrefix(clip(f.data, 0, 256), []byte("#!")); ok {
		line, _, _ = bytes.Cut(line, []byte("\n"))
		name, arg, _ := strings.Cut(strings.TrimSpace(strings.ReplaceAll(string(line), "\t", " ")), " ")
		return &ScriptError{Interpreter: name, arg: strings.TrimSpace(arg)}
	}
	if !bytes.HasPrefix(f.data, []byte(elf.ELFMAG)) {
		return ErrNotELF
	}
	var h elf.Header64
	_, err := binary.Decode(f.data, le, &h)
	switch {
	case err != nil:
		return errors.New("the file ends inside its ELF header")
	case elf.Class(h.Ident[elf.EI_CLASS]) != elf.ELFCLASS64:
		return fmt.Errorf("a 32-bit binary: %w", errUnsupported)
	case elf.Data(h.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB:
		return fmt.Errorf("a binary for a big-endian machine: %w", errUnsupported)
	case elf.Machine(h.Machine) != elf.EM_X86_64:
		return fmt.Errorf("a binary for %s: %w", strings.TrimPrefix(elf.Machine(h.Machine).String(), "EM_"), errUnsupported)
	}
	f.Type, f.entry = elf.Type(h.Type), addr.Virt(h.Entry)
	f.segments = table[elf.Prog64](f.data, h.Phoff, uint64(h.Phnum))
	if len(f.segments) != int(h.Phnum) {
		return errors.New("the file is cut short or damaged: its program headers lie past its end")
	}
	for _, p := range f.segments {
		if elf.ProgType(p.Type) == elf.PT_LOAD && p.Vaddr+p.Memsz >= p.Vaddr {
			// Only what the file really holds has an offset.
			p.Filesz = uint64(len(clip(f.data, p.Off, min(p.Filesz, p.Memsz))))
			f.loads = append(f.loads, p)
		}
	}
	if len(f.loads) > maxLoads {
		return fmt.Errorf("the file has %d loadable segments, and the limit is %d", len(f.loads), maxLoads)
	}
	f.readSections(&h)
	return nil
}

// maxLoads bounds the search for an address. Real files have under ten segments.
const maxLoads = 256

// Close releases the file and the debug files that were found for it.
func (f *File) Close() error {
	var err error
	f.closeOnce.Do(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, c := range f.children {
			err = errors.Join(err, c.Close())
		}
		if f.osFile != nil {
			err = errors.Join(err, unix.Munmap(f.data), f.osFile.Close())
		}
		f.data = nil // so that a late call finds nothing, and does not fault
	})
	return err
}

// OSFile returns the open file, which f owns. It is nil after Parse.
func (f *File) OSFile() *os.File { return f.osFile }

// Is reports whether other describes the same file as f.
func (f *File) Is(other os.FileInfo) bool {
	st, err := f.osFile.Stat()
	return err == nil && os.SameFile(st, other)
}

// Entry returns the address at which the program starts.
func (f *File) Entry() addr.Virt { return f.entry }

// Interp returns the path of the dynamic loader, or "".
func (f *File) Interp() string {
	p := f.segment(elf.PT_INTERP)
	return string(cstring(clip(f.data, p.Off, min(p.Filesz, unix.PathMax)), 0))
}

// Segments returns the loadable segments. Filesz counts only what the file really holds.
func (f *File) Segments() []elf.ProgHeader {
	segments := make([]elf.ProgHeader, len(f.loads))
	for i, p := range f.loads {
		segments[i] = elf.ProgHeader{
			Type: elf.PT_LOAD, Flags: elf.ProgFlag(p.Flags), Off: p.Off, Vaddr: p.Vaddr, Paddr: p.Paddr,
			Filesz: p.Filesz, Memsz: p.Memsz, Align: p.Align,
		}
	}
	return segments
}

// segment returns the first program header of a type, or an empty one.
func (f *File) segment(t elf.ProgType) elf.Prog64 {
	for _, p := range f.segments {
		if elf.ProgType(p.Type) == t {
			return p
		}
	}
	return elf.Prog64{}
}

// load returns the segment whose bytes in the file include v, or nil.
func (f *File) load(v addr.Virt) *elf.Prog64 {
	for i := range f.loads {
		if p := &f.loads[i]; uint64(v)-p.Vaddr < p.Filesz {
			return p
		}
	}
	return nil
}

func isCode(p *elf.Prog64) bool { return elf.ProgFlag(p.Flags)&elf.PF_X != 0 }

// Offset returns where in the file the byte at v is.
func (f *File) Offset(v addr.Virt) (addr.Off, bool) {
	p := f.load(v)
	if p == nil {
		return 0, false
	}
	return addr.Off(uint64(v) - p.Vaddr + p.Off), true
}

// Virt returns the address of the byte at o. The first bytes of a mapping may have no address, or
// one in another segment, because lld's segments share pages of the file.
func (f *File) Virt(o addr.Off) (v addr.Virt, ok bool) {
	for i := range f.loads {
		if p := &f.loads[i]; uint64(o)-p.Off < p.Filesz && (!ok || isCode(p)) {
			v, ok = addr.Virt(uint64(o)-p.Off+p.Vaddr), true
		}
	}
	return v, ok
}

// Executable reports whether v is in an executable segment.
func (f *File) Executable(v addr.Virt) bool {
	p := f.load(v)
	return p != nil && isCode(p)
}

// Bytes returns n bytes of the file's contents at v: fewer where the segment
// ends sooner, and nil if the file holds nothing for v.
func (f *File) Bytes(v addr.Virt, n uint64) []byte {
	p := f.load(v)
	if p == nil {
		return nil
	}
	return clip(clip(f.data, p.Off, p.Filesz), uint64(v)-p.Vaddr, n)
}

// code returns as much of a range as its segment holds.
func (f *File) code(r addr.Range) []byte { return f.Bytes(r.Start, uint64(r.End-r.Start)) }

// CFI returns the call frame information, which may be empty but is never nil.
func (f *File) CFI() *cfi.Table {
	return f.frames.get(func() *cfi.Table {
		var s cfi.Sections
		s.EHFrame, s.EHFrameAddr = f.Section(".eh_frame")
		p := f.segment(elf.PT_GNU_EH_FRAME)
		s.Header, s.HeaderAddr = clip(f.data, p.Off, p.Filesz), addr.Virt(p.Vaddr)
		if at, ok := cfi.EHFrameAddr(s.Header, s.HeaderAddr); ok && s.EHFrame == nil {
			s.EHFrame, s.EHFrameAddr = f.Bytes(at, toEnd), at
		}
		s.DebugFrame = func() []byte {
			data, _ := f.Section(".debug_frame")
			if data == nil && f.separateDebug() != nil {
				data, _ = f.separateDebug().Section(".debug_frame")
			}
			return data
		}
		return cfi.New(s)
	})
}

// clip returns as much of b[off:off+n] as exists.
func clip(b []byte, off, n uint64) []byte {
	if off >= uint64(len(b)) {
		return nil
	}
	end := off + min(n, uint64(len(b))-off)
	return b[off:end:end]
}

// cstring returns the text at off, up to a NUL or the end of b.
func cstring(b []byte, off uint64) []byte {
	s, _, _ := bytes.Cut(clip(b, off, maxName), []byte{0})
	return s
}

const (
	maxName = 1 << 16    // bounds a name in a string table
	toEnd   = ^uint64(0) // as a length: all that there is
)

// table decodes as many of the n records at off as b holds.
func table[T any](b []byte, off, n uint64) []T {
	b = clip(b, off, toEnd)
	records := make([]T, min(n, uint64(len(b)/binary.Size(new(T)))))
	_, _ = binary.Decode(b, le, records) // they fit
	return records
}
