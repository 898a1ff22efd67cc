package sink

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

// The methods here make up the records that the kernel would have written had the recording begun earlier.

// DescribeKernel writes where the kernel's code is, if that may be known. It must come before the
// events that the user has chosen in the kernel.
func (s *Sink) DescribeKernel() {
	for each := s; each != nil; each = each.opts.Filtered {
		each.mu.Lock()
		each.tracesKernel = true
		each.mu.Unlock()
	}
	if text := procfs.KernelText(); text != 0 {
		s.writeMapping(perfdata.Origin{PID: math.MaxUint32},
			procfs.Mapping{Start: text, End: math.MaxUint64, Offset: text, Path: "[kernel.kallsyms]_text"}, perfdata.ProtExec)
	}
}

// DescribeProcess writes the names of a running process's threads and the mappings of its code, and returns the mappings.
func (s *Sink) DescribeProcess(pid int) []procfs.Mapping {
	origin := perfdata.Origin{PID: uint32(pid), TID: uint32(pid)}
	for _, tid := range procfs.Threads(pid) {
		comm := perfdata.Comm{PID: uint32(pid), TID: uint32(tid), Name: procfs.Comm(tid)}
		s.write(func(w *perfdata.Writer) error { return w.WriteComm(origin, comm) })
	}
	tid, _ := procfs.LiveThread(pid)
	origin.TID = uint32(tid)
	mappings, _ := procfs.Code(tid) // a process that has ended has no samples either
	for _, m := range mappings {
		if s.DescribeFile(origin, m); m.Path == "" {
			m.Path = "//anon"
		}
		s.writeMapping(origin, m, perfdata.ProtExec)
	}
	return mappings
}

// DescribeFile adds to a mapping of code what else there is to know of its file.
func (s *Sink) DescribeFile(origin perfdata.Origin, m procfs.Mapping) {
	for _, data := range s.IdentifyFile(int(origin.TID), m) {
		s.writeMapping(origin, data, 0)
	}
}

// IdentifyFile stores which file a mapping of code is from. It returns the file's read-only mappings,
// for the caller to write.
func (s *Sink) IdentifyFile(tid int, m procfs.Mapping) (readOnly []procfs.Mapping) {
	s.describing.Lock()
	defer s.describing.Unlock()
	segments, known := s.segments[m.File]
	if !known {
		segments = s.identify(tid, m)
	}
	// perf's unwinder finds .eh_frame only through a mapping. The kernel would
	// report those of data too, but with them every block that malloc maps.
	page := uint64(os.Getpagesize())
	code := slices.IndexFunc(segments, func(p elf.ProgHeader) bool { return p.Flags&elf.PF_X != 0 && p.Off&^(page-1) == m.Offset })
	if code < 0 {
		return nil
	}
	bias := m.Start - segments[code].Vaddr&^(page-1)
	for _, p := range segments {
		data := m
		data.Start, data.End, data.Offset = bias+p.Vaddr&^(page-1), bias+p.Vaddr+p.Filesz, p.Off&^(page-1)
		if p.Flags == elf.PF_R && (data.End <= m.Start || data.Start >= m.End) {
			readOnly = append(readOnly, data)
		}
	}
	return readOnly
}

// identify stores a mapped file's build id while the file is still the same, and returns its segments.
func (s *Sink) identify(tid int, m procfs.Mapping) (segments []elf.ProgHeader) {
	path, ok := m.Locate(tid)
	if !ok {
		return nil
	}
	if f, err := objfile.OpenWith(path, objfile.Options{Name: m.Name()}); err == nil {
		object := selection.Identify(f)
		if s.opts.Found != nil {
			s.opts.Found(object.Path, object.BuildID, path)
		}
		s.mappedFile(object)
		segments = f.Segments()
		_ = f.Close()
	}
	s.segments[m.File] = segments
	return segments
}

func (s *Sink) writeMapping(origin perfdata.Origin, m procfs.Mapping, prot uint32) {
	s.write(func(w *perfdata.Writer) error {
		return w.WriteMmap(origin, perfdata.Mmap{
			PID: origin.PID, TID: origin.TID, Start: m.Start, Len: m.End - m.Start, Offset: m.Offset,
			Major: m.File.Major, Minor: m.File.Minor, Inode: m.File.Inode,
			Prot: perfdata.ProtRead | prot, Flags: unix.MAP_PRIVATE, Path: m.Path,
		})
	})
}
