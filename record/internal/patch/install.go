package patch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/sites"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

// remoteCall makes a system call in a traced process.
type remoteCall func(number uint64, args ...uint64) (uint64, error)

// update patches the objects that a waiting thread's process has newly mapped. No thread can be in
// their code yet. onTracer runs a step on the tracer's thread, which must be free during a remoteCall.
func (t *tracer) update(th *thread, call remoteCall, onTracer func(func()) bool) {
	var wanted []area
	onTracer(func() { wanted = t.notice(th) })
	for _, a := range wanted {
		var err error
		if a.Area == 0 {
			err = a.allocate(th.tid, call)
		}
		onTracer(func() {
			if err == nil {
				err = t.install(th, a)
			}
			if err != nil && t.threads[th.tid] == th && procfs.ReadStatus(th.tid).Alive() {
				t.warn("%s is not traced: %s; use --engine uprobe", names.Escape(a.set.Path()), names.Escape(err.Error()))
			}
		})
	}
	onTracer(func() { t.listCallers(th) })
}

// notice records how a process's code has changed, and returns the areas of the objects to patch.
func (t *tracer) notice(th *thread) (wanted []area) {
	m := th.memory
	code, err := procfs.Code(th.tid)
	if t.threads[th.tid] != th || err == nil && len(code) == 0 {
		return nil // it has been killed
	} else if err != nil {
		t.warn("libraries that %s loads are not traced: %s", names.Escape(procfs.Comm(th.tid)), names.Escape(errors.Unwrap(err).Error()))
		return nil
	}
	// A child that was forked while another thread's library was being patched may lack that area.
	m.areas = slices.DeleteFunc(m.areas, func(a area) bool { return !a.isIn(code) })
	for i := range m.areas {
		a := &m.areas[i]
		a.loaded = a.loaded && slices.ContainsFunc(code, func(c procfs.Mapping) bool { return sameCode(c, a.object) })
	}
	for _, c := range code {
		if slices.Contains(m.code, c) || slices.ContainsFunc(m.areas, func(a area) bool { return a.isIn([]procfs.Mapping{c}) }) {
			continue
		}
		t.drain.mapped(th.stream, th.pid, th.tid, c)
		if m.hasSeen(c) {
			continue
		}
		if o := t.objects.at(th.tid, c); o != nil {
			t.adaptTo(th, o)
			if a, ok := t.areaFor(m, o, c, code); ok {
				wanted = append(wanted, a)
			}
		}
	}
	if m.code = code; m.givenUp {
		return nil
	}
	return wanted
}

// areaFor returns the area that a newly mapped object needs. Its address is 0 unless it exists already.
func (t *tracer) areaFor(m *memory, o *object, c procfs.Mapping, code []procfs.Mapping) (area, bool) {
	set := t.objects.setFor(c)
	if set == nil && m.code == nil {
		set = o.forLoader()
	}
	bias, whole := biasOf(o.File, c, code)
	if set == nil || !whole {
		return area{}, false
	}
	for _, old := range m.areas {
		if old.set == set && old.Bias == bias {
			return old, true
		}
	}
	return area{Placement: sites.Placement{Bias: bias}, set: set, object: c}, true
}

// adaptTo keeps the routines from doing what a new object of the process may not bear.
func (t *tracer) adaptTo(th *thread, o *object) {
	m := th.memory
	why := whyIntolerant(o.Path, o.Habits, t.options.TSC)
	if why == "" && o.MaySandbox && slices.ContainsFunc(m.areas, func(a area) bool { return a.set.ReadsPointers }) {
		why = names.Escape(o.Path) + " may install a seccomp filter, which could forbid reading behind pointers"
	}
	if why != "" && !m.givenUp {
		t.warn("the tracing of %s ends early: %s; use --engine uprobe", names.Escape(procfs.Comm(th.pid)), why)
	} else if m.givenUp || (m.sandboxed || !o.MaySandbox) && (m.protects || !o.Protects) {
		return
	}
	m.givenUp, m.sandboxed, m.protects = why != "", m.sandboxed || o.MaySandbox, m.protects || o.Protects
	for _, other := range t.threads {
		if other.memory == m && other.stream != nil {
			t.drain.restrict(other.stream, m)
		}
	}
}

// install fills an object's area, and then writes the jumps to it.
func (t *tracer) install(th *thread, a area) error {
	m := th.memory
	switch {
	case t.threads[th.tid] != th:
		return nil
	case m.givenUp:
		return nil
	case m.unwatched || t.drain.anyBroken(m.program):
		return errors.New("a thread that is not traced may be running it already")
	case m.sandboxed && a.set.ReadsPointers:
		return errors.New("its process may install a seccomp filter, which could forbid reading behind pointers")
	}
	mem, err := openMemory(th.tid)
	if err != nil {
		return err
	}
	defer func() { _ = mem.Close() }()

	old := slices.IndexFunc(m.areas, func(old area) bool { return old.Area == a.Area })
	if old < 0 {
		a.FirstNumber = t.drain.number(m.program, a.set, a.Bias)
	}
	contents, patches, err := a.set.Emit(a.Placement)
	if err != nil {
		return err
	}
	changes, err := applyToCopy(mem, a.Bias, patches)
	if err != nil {
		return err
	}
	if old < 0 {
		changes = slices.Insert(changes, 0, change{a.Area, contents})
		old, m.areas = len(m.areas), append(m.areas, a)
	}
	for _, c := range changes {
		if _, err := mem.WriteAt(c.bytes, int64(c.at)); err != nil {
			return explainWrite(err)
		}
	}
	m.areas[old].loaded = true
	return nil
}

func openMemory(tid int) (*os.File, error) { return os.OpenFile(procfs.Path(tid, "mem"), os.O_RDWR, 0) }

// change is the new contents of a stretch of memory.
type change struct {
	at    uint64
	bytes []byte
}

// applyToCopy returns the changes that make sorted patches. They touch no page without a patch,
// since each page that is written becomes the process's own.
func applyToCopy(mem *os.File, bias uint64, patches []window.Patch) (changes []change, err error) {
	for page := uint64(os.Getpagesize()); len(patches) > 0; {
		n := 1
		for n < len(patches) && uint64(patches[n].Addr)/page <= uint64(patches[n-1].Addr)/page+1 {
			n++
		}
		start, last := patches[0].Addr, patches[n-1]
		c := change{bias + uint64(start), make([]byte, int(last.Addr-start)+len(last.New))}
		if _, err := mem.ReadAt(c.bytes, int64(c.at)); err != nil {
			return nil, err
		}
		for _, p := range patches[:n] {
			if !bytes.HasPrefix(c.bytes[p.Addr-start:], p.Old) {
				return nil, fmt.Errorf("its code at %#x differs from the file's, perhaps by another tracer's breakpoint", p.Addr)
			}
			copy(c.bytes[p.Addr-start:], p.New)
		}
		changes, patches = append(changes, c), patches[n:]
	}
	return changes, nil
}

// listCallers tells each area which of the process's code is traced.
func (t *tracer) listCallers(th *thread) {
	if t.threads[th.tid] != th {
		return
	}
	areas := slices.DeleteFunc(slices.Clone(th.memory.areas), func(a area) bool { return a.set.Callers(a.Placement).Length == 0 })
	if slices.Equal(areas, th.memory.listed) {
		return
	}
	mem, err := openMemory(th.tid)
	if err != nil {
		return // then more stacks are copied
	}
	defer func() { _ = mem.Close() }()
	th.memory.listed = areas
	for i, own := range areas {
		// Other threads may be reading the table. So a row keeps its place, and its length is written last.
		var rows []stub.Callers
		for _, a := range slices.Concat(areas[i:i+1], areas[:i], areas[i+1:]) {
			row := a.set.Callers(a.Placement)
			if !a.loaded {
				row.Length = 1
			}
			rows = append(rows, row)
		}
		writeCallers(mem, own.Area, rows[:min(len(rows), stub.MaxCallers)])
	}
}

func writeCallers(mem *os.File, at uint64, rows []stub.Callers) {
	table := make([]byte, len(rows)*stub.CallersSize)
	if _, err := mem.ReadAt(table, int64(at)); err != nil {
		return
	}
	for i, row := range rows {
		offset, b := i*stub.CallersSize, row.Bytes()
		if !bytes.HasPrefix(table[offset:], b) {
			_, _ = mem.WriteAt(b[:len(b)-8], int64(at)+int64(offset))
			_, _ = mem.WriteAt(b, int64(at)+int64(offset))
		}
	}
}

// allocate has a process map the area, within reach of its object.
func (a *area) allocate(tid int, call remoteCall) error {
	var err error = unix.EEXIST
	// Another thread may take the place first.
	for tries := 0; tries < 10 && errors.Is(err, unix.EEXIST); tries++ {
		segments := a.set.File.Segments()
		last := segments[len(segments)-1]
		at, found := findRoom(procfs.Gaps(tid), a.Bias+segments[0].Vaddr, a.Bias+last.Vaddr+last.Memsz, a.size())
		if !found {
			return errors.New("there is no free memory within 2 GiB of it")
		}
		a.Area, err = call(unix.SYS_MMAP, at, a.size(), unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED_NOREPLACE, ^uint64(0), 0)
		if err == nil && a.Area != at {
			err = unix.EINVAL
		}
	}
	return os.NewSyscallError("mmap", err)
}

// findRoom returns an address for size bytes from which a jump reaches all between start and end.
// It is below them if that can be, since a program's heap grows upwards from its end. Otherwise it is as high as can be.
func findRoom(gaps []procfs.Gap, start, end, size uint64) (at uint64, found bool) {
	const (
		reach = 1<<31 - 1<<20
		page  = 4096
		// lowest keeps an access through a null pointer faulting.
		lowest = 1 << 20
	)
	from := max(end, reach+lowest) - reach
	for _, to := range []uint64{start, start + reach} {
		for _, g := range slices.Backward(gaps) {
			if top := min(g.End, to) &^ (page - 1); top >= max(g.Start, from)+size {
				return top - size, true
			}
		}
	}
	return 0, false
}
