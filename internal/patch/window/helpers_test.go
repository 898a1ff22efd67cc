package window

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func library(t *testing.T, name string) string {
	return strings.TrimSpace(testenv.Output(t, testenv.Tool(t, "g++"), "-print-file-name="+name))
}

func planAll(f *objfile.File, o Options) (*Plan, []Request) {
	code := flow.New(f)
	all := everyFunc(code)
	return New(code, all, o), all
}

// stubAddress returns a place for the stubs, past the object. The 16 bytes before it are free too.
func stubAddress(f *objfile.File) addr.Virt {
	last := f.Segments()[len(f.Segments())-1]
	return addr.Virt(last.Vaddr+last.Memsz)&^0xfff + 0x2010
}

// patchedCopy writes the plan into a copy of its file, in dir. The hooks call routine, or else do
// nothing. What is left of the windows becomes int3, so that arriving there kills the program.
func patchedCopy(t *testing.T, p *Plan, routine addr.Virt, dir string) string {
	f, at := p.file, stubAddress(p.file)
	if routine == 0 {
		routine = at - 16
	}
	stubs, patches, err := p.Emit(at, func(site int) Hook { return Hook{Number: int32(site), Routine: routine} })
	check(t, err)
	if len(stubs) != p.Size() {
		t.Fatalf("the stubs have %d bytes, not %d", len(stubs), p.Size())
	}
	image, err := os.ReadFile(f.Path)
	check(t, err)
	write := func(v addr.Virt, code []byte) {
		offset, _ := f.Offset(v)
		copy(image[offset:], code)
	}
	for _, r := range p.moved {
		write(r.Start, bytes.Repeat([]byte{0xcc}, int(r.End-r.Start)))
	}
	var end addr.Virt
	for _, patch := range patches {
		if patch.Addr < end || !bytes.Equal(patch.Old, f.Bytes(patch.Addr, uint64(len(patch.New)))) {
			t.Fatalf("the patch %+v overlaps another, or has the wrong old bytes", patch)
		}
		end = patch.Addr + addr.Virt(len(patch.New))
		write(patch.Addr, patch.New)
	}
	const ret = 0xc3
	image = addSegment(t, image, at-16, append(bytes.Repeat([]byte{ret}, 16), stubs...))
	path := filepath.Join(dir, filepath.Base(f.Path))
	check(t, os.WriteFile(path, image, 0o755))
	return path
}

// addSegment appends code to an ELF file. Its program header takes the place of a note's.
func addSegment(t *testing.T, image []byte, at addr.Virt, code []byte) []byte {
	var h elf.Header64
	_, err := binary.Decode(image, binary.LittleEndian, &h)
	check(t, err)
	progs := make([]elf.Prog64, h.Phnum)
	_, err = binary.Decode(image[h.Phoff:], binary.LittleEndian, progs)
	check(t, err)
	note := slices.IndexFunc(progs, func(p elf.Prog64) bool { return elf.ProgType(p.Type) == elf.PT_NOTE })
	image = append(image, make([]byte, -len(image)&0xfff)...)
	size := uint64(len(code))
	progs = append(slices.Delete(progs, note, note+1), elf.Prog64{
		Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X),
		Off: uint64(len(image)), Vaddr: uint64(at), Filesz: size, Memsz: size, Align: 0x1000,
	})
	_, err = binary.Encode(image[h.Phoff:], binary.LittleEndian, progs)
	check(t, err)
	return append(image, code...)
}
