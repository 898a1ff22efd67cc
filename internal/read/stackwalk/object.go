package stackwalk

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/schema/excerpt"
)

// Identity tells an object from a rebuilt one. Fields that are not known are zero.
type Identity struct {
	BuildID string
	// Size and ModTime, in Unix nanoseconds, count only where there is no build id.
	Size, ModTime int64
}

// Symbol is a range of a function's code, in link-time addresses.
type Symbol = excerpt.Symbol

// Expect says which file the recording means by path. Another file at that path is not used. After
// an upgrade or in containers, one path can mean different files to different processes. So if
// inode is not 0, id applies only to the mappings with that inode.
func (u *Unwinder) Expect(path string, inode uint64, id Identity) {
	u.expected[fileName{strings.TrimSuffix(path, deletedSuffix), inode}] = id
}

type fileName struct {
	path  string
	inode uint64
}

// Describe names the code around loc, whose link-time address is linked, in case its object cannot
// be opened. Giving the same slice again costs nothing.
func (u *Unwinder) Describe(loc *Location, linked uint64, symbols []Symbol) {
	if o := loc.object; o != nil && len(symbols) > 0 && !slices.Contains(o.describedFrom, &symbols[0]) {
		o.describedFrom = append(o.describedFrom, &symbols[0])
		o.described = append(o.described, symbols...)
		o.sorted = false
		o.linkShift = linked - loc.offset
	}
}

type objectKey struct {
	path string
	id   Identity
}

// object is an ELF file, shared by all its mappings. It is opened on first use.
type object struct {
	u *Unwinder
	objectKey
	codes map[codeAddr]*code // by file offset

	tried       bool
	file        excerpt.Binary               // nil if it is missing or not the recorded one
	fromArchive bool                         // file is an excerpt
	elf         *objfile.File                // what is to be closed, or nil
	err         error                        // why elf could not be opened
	calls       map[[2]addr.Virt][]addr.Virt // the results of callsIn

	described     []Symbol
	describedFrom []*Symbol // identify the slices that described came from
	sorted        bool
	linkShift     uint64 // from a file offset to an address in described
}

// bind returns the object of a mapping. It is chosen late, because the recorder may identify a file
// only after the kernel has reported its mapping.
func (u *Unwinder) bind(m *Mapping) *object {
	if m.object != nil {
		return m.object
	}
	path := strings.TrimSuffix(m.Path, deletedSuffix)
	id := cmp.Or(u.expected[fileName{path, m.inode}], u.expected[fileName{path: path}], Identity{BuildID: u.reader.BuildIDs()[m.Path]})
	if m.BuildID = cmp.Or(m.BuildID, id.BuildID); m.BuildID != "" {
		id = Identity{BuildID: m.BuildID}
	}
	key := objectKey{m.Path, id}
	if m.object = u.objects[key]; m.object == nil {
		m.object = &object{u: u, objectKey: key, codes: map[codeAddr]*code{}}
		u.objects[key] = m.object
	}
	return m.object
}

func (o *object) code(at codeAddr) *code {
	c := o.codes[at]
	if c == nil {
		c = &code{object: o, offset: at.addr, isReturn: at.isReturn}
		o.codes[at] = c
	}
	return c
}

const (
	deletedSuffix = " (deleted)"
	// maxMissing bounds the warnings for a recording from another machine.
	maxMissing = 3
)

// open returns the object's binary, or nil if it is missing or not the recorded one.
func (o *object) open() excerpt.Binary {
	if !o.tried && !o.u.closed {
		if o.tried = true; o.u.native() && o.hasFile() {
			o.load()
		}
	}
	return o.file
}

// load prefers an archive's excerpt, so that the views are the same on any machine. But the user may have said
// where to look, to add the lines that the archive lacks.
func (o *object) load() {
	u, archived := o.u, o.archived()
	var path string
	if archived == nil || u.directed && o.id != (Identity{}) {
		o.elf, path, o.err = o.openFile()
	}
	switch c := u.collection; {
	case archived != nil && (o.elf == nil || o.elf.Debug() == nil):
		_ = o.close()
		o.useArchived(archived)
	case o.elf != nil && c != nil:
		o.file = c.through(o.objectKey, &elfFile{File: o.elf})
	case o.elf != nil:
		o.file = &elfFile{File: o.elf}
	case c != nil:
		c.missing[o.objectKey] = o.err
		u.warnf("cannot use %s (%s), so the archive lacks its names and frames; %s", names.Escape(path), names.Escape(o.err.Error()), o.remedy())
	case u.mapped == nil:
		o.warnMissing(path)
	}
}

// remedy says how to get at an object that could not be opened.
func (o *object) remedy() string {
	switch {
	case errors.Is(o.err, errOtherKernel):
		return "archive the recording on the machine that made it"
	case errors.Is(o.err, errChanged):
		return "give --symfs a folder that holds the old one"
	}
	return "give --symfs a folder that holds it"
}

func (o *object) warnMissing(path string) {
	if errors.Is(o.err, errNotRegular) || errors.Is(o.err, errOtherKernel) {
		return
	}
	u, remedy := o.u, o.remedy()
	switch entry := o.entry(); {
	case entry != nil && entry.Missing != "":
		remedy = "the archive was made without it, so " + remedy
	case u.findFile == nil: // it is not the recorder that reads
		remedy += `, or run "gouprobe export --format archive" on a machine that has it`
	}
	if errors.Is(o.err, errChanged) {
		u.warnf("%s has changed since the recording, so it is not used for names or stacks; %s", names.Escape(path), remedy)
		return
	}
	switch u.missing++; {
	case u.missing <= maxMissing:
		u.warnf("cannot read %s (%s), so names and frames in it may be missing; %s", names.Escape(path), names.Escape(o.err.Error()), remedy)
	case u.missing == maxMissing+1:
		u.warnf(`more of the recorded binaries cannot be read; "gouprobe info" lists them`)
	}
}

// describedName returns the name of the described symbol that holds a file offset, and where in it.
func (o *object) describedName(offset uint64) (name string, into uint64) {
	if s := o.describedAt(offset); s != nil {
		return s.Name, offset + o.linkShift - s.Start
	}
	return "", 0
}

// describedAt returns the described symbol that holds a file offset, or nil.
func (o *object) describedAt(offset uint64) *Symbol {
	if !o.sorted {
		slices.SortStableFunc(o.described, func(a, b Symbol) int { return cmp.Compare(a.Start, b.Start) })
		o.described = slices.CompactFunc(o.described, func(a, b Symbol) bool { return a.Start == b.Start })
		o.sorted = true
	}
	v := offset + o.linkShift
	i, found := slices.BinarySearchFunc(o.described, v, func(s Symbol, v uint64) int { return cmp.Compare(s.Start, v) })
	if !found {
		i--
	}
	if i < 0 || !found && v >= o.described[i].End {
		return nil
	}
	return &o.described[i]
}

func (o *object) virt(offset uint64) (addr.Virt, bool) {
	if o == nil || o.open() == nil {
		return 0, false
	}
	return o.file.Virt(addr.Off(offset))
}

func (o *object) close() error {
	f := o.elf
	o.file, o.elf = nil, nil
	if f == nil {
		return nil
	}
	return f.Close()
}
