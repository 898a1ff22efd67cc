package record

import (
	"debug/elf"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/perfdata"
)

// describeRunning makes up the records that the kernel would have written had
// the recording begun earlier.
func (d *drainer) describeRunning(kernel bool) {
	if kernel {
		if text := procfs.KernelText(); text != 0 {
			d.writeMapping(perfdata.Origin{PID: math.MaxUint32},
				procfs.Mapping{Start: text, End: math.MaxUint64, Offset: text, Path: "[kernel.kallsyms]_text"}, perfdata.ProtExec)
		}
	}
	for _, pid := range d.target.running() {
		d.describeProcess(pid)
	}
	d.out.finishRound()
}

func (d *drainer) describeProcess(pid int) {
	origin := perfdata.Origin{PID: uint32(pid), TID: uint32(pid)}
	for _, tid := range procfs.Threads(pid) {
		comm := perfdata.Comm{PID: uint32(pid), TID: uint32(tid), Name: procfs.Comm(tid)}
		d.out.write(func(w *perfdata.Writer) error { return w.WriteComm(origin, comm) })
	}
	tid, _ := procfs.LiveThread(pid)
	origin.TID = uint32(tid)
	mappings, _ := procfs.Code(tid) // a process that has ended has no samples either
	for _, m := range mappings {
		d.code.Mapped(0, pid, m)
		if d.describeFile(origin, m); m.Path == "" {
			m.Path = "//anon"
		}
		d.writeMapping(origin, m, perfdata.ProtExec)
	}
}

// describeFile adds to a mapping of code what else there is to know of its file.
func (d *drainer) describeFile(origin perfdata.Origin, m procfs.Mapping) {
	segments, known := d.side.identified[m.File]
	if !known {
		segments = d.identify(int(origin.TID), m)
	}
	// perf's unwinder finds .eh_frame only through a mapping. The kernel would
	// report those of data too, but with them every block that malloc maps.
	page := uint64(os.Getpagesize())
	code := slices.IndexFunc(segments, func(p elf.ProgHeader) bool { return p.Flags&elf.PF_X != 0 && p.Off&^(page-1) == m.Offset })
	if code < 0 {
		return
	}
	bias := m.Start - segments[code].Vaddr&^(page-1)
	for _, p := range segments {
		data := m
		data.Start, data.End, data.Offset = bias+p.Vaddr&^(page-1), bias+p.Vaddr+p.Filesz, p.Off&^(page-1)
		if p.Flags == elf.PF_R && (data.End <= m.Start || data.Start >= m.End) {
			d.writeMapping(origin, data, 0)
		}
	}
}

// identify stores a mapped file's build id while the file is still the same, and returns its segments.
func (d *drainer) identify(tid int, m procfs.Mapping) (segments []elf.ProgHeader) {
	path, ok := m.Locate(tid)
	if !ok {
		return nil
	}
	if f, err := objfile.OpenWith(path, objfile.Options{Name: m.Name()}); err == nil {
		d.out.mappedFile(selection.Identify(f))
		segments = f.Segments()
		_ = f.Close()
	}
	d.side.identified[m.File] = segments
	return segments
}

func (d *drainer) writeMapping(origin perfdata.Origin, m procfs.Mapping, prot uint32) {
	d.out.write(func(w *perfdata.Writer) error {
		return w.WriteMmap(origin, perfdata.Mmap{
			PID: origin.PID, TID: origin.TID, Start: m.Start, Len: m.End - m.Start, Offset: m.Offset,
			Major: m.File.Major, Minor: m.File.Minor, Inode: m.File.Inode,
			Prot: perfdata.ProtRead | prot, Flags: unix.MAP_PRIVATE, Path: m.Path,
		})
	})
}
