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
	"github.com/gouprobe/gouprobe/internal/patch/undo"
	"github.com/gouprobe/gouprobe/record/internal/patch/process"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

// installation patches the objects that a process has newly mapped. Its steps are
// discover, draft, load, fill and apply. Only the last three need the process to hold still.
//
// The last two must run on the tracer's thread, with the task as its tracee. Many kernels let nobody
// else write to code (proc_mem_foll_force).
type installation struct {
	*Engine
	view
	task            // a thread through which to look at the process
	waiting *stream // that thread's, if it waits in the loader
	program *program
	mem     *os.File

	wanted []*draft
}

// draft is an area that is to be installed.
type draft struct {
	area
	exists   bool // from an earlier time at which its object was loaded
	contents []byte
	log      undo.Log
}

// discover notes how the code has changed, and tells mapped of what is new. Its error says why the process must not be traced.
func (in *installation) discover(code []procfs.Mapping, mapped func(procfs.Mapping)) error {
	// A child that was forked while another thread's library was being patched may lack that area.
	in.areas = slices.DeleteFunc(in.areas, func(a area) bool { return !a.isIn(code...) })
	for i := range in.areas {
		a := &in.areas[i]
		a.loaded = a.loaded && slices.ContainsFunc(code, func(c procfs.Mapping) bool { return sameCode(c, a.object) })
	}
	for _, c := range code {
		if slices.Contains(in.code, c) || slices.ContainsFunc(in.areas, func(a area) bool { return a.isIn(c) }) {
			continue
		}
		if mapped(c); in.hasSeen(c) {
			continue
		}
		if o := in.objects.at(in.tid, c); o != nil {
			if err := in.want(o, c, code); err != nil {
				return err
			}
		}
	}
	in.code = code
	return nil
}

// want adds the area that a newly mapped object needs.
func (in *installation) want(o *object, c procfs.Mapping, code []procfs.Mapping) error {
	if why := whyUnpatchable(o.Path, o.Habits, in.options.TSC); why != "" {
		return errors.New(why)
	}
	if o.Protects {
		in.rights.StackTrusted = 0
	}
	bias, whole := biasOf(o.File, c, code)
	if !whole {
		return nil
	}
	set := in.objects.setFor(c)
	if isOverwritten(o.File, o.identity) || set != nil && isOverwritten(set.File, set.Table.Object) {
		if set != nil {
			in.warn("%s is not traced where it is loaded again, because it has been overwritten; to trace it, record again", names.Escape(o.Path))
		}
		return nil
	}
	if set != nil && set.ReadsPointers && in.rights.MayRead == 0 {
		in.warn("%s is not traced: the seccomp filter of its process forbids reading behind pointers; use --args regs, or --engine uprobe", names.Escape(o.Path))
		set = nil
	}
	if set == nil {
		set = o.watch()
	}
	switch {
	case set == nil:
		return nil
	case set.Unwatched != "":
		return fmt.Errorf("in %s, %s", names.Escape(o.Path), set.Unwatched)
	}
	d := &draft{area: area{Placement: sites.Placement{Bias: bias}, set: set, object: c}}
	if i := slices.IndexFunc(in.areas, func(old area) bool { return old.set == set && old.Bias == bias }); i >= 0 {
		d.area, d.exists = in.areas[i], true
	} else {
		d.FirstNumber = in.drain.number(in.program, set, bias)
	}
	in.wanted = append(in.wanted, d)
	return nil
}

// each runs a step for all drafts, and leaves out those for which it fails. Its error says that the process cannot do without one.
func (in *installation) each(step func(*draft) error) (fatal error) {
	in.wanted = slices.DeleteFunc(in.wanted, func(d *draft) bool {
		switch err := step(d); {
		case err == nil:
			return false
		case d.set.WatchesSyscalls || d.set.WatchesLoader || !procfs.ReadStatus(in.tid).Alive() || in.waiting != nil && in.waiting.isGone():
			fatal = fmt.Errorf("%s cannot be patched: %w", names.Escape(d.set.Path()), err)
		case d.set.Len() > 0:
			in.warn("%s is not traced: %s; use --engine uprobe", names.Escape(d.set.Path()), names.Escape(err.Error()))
		}
		return true
	})
	return fatal
}

// draft chooses a place for each area, and makes its contents.
func (in *installation) draft(gaps []procfs.Gap) error {
	return in.each(func(d *draft) error {
		err := in.place(d, gaps)
		gaps = without(gaps, d.Area, d.end())
		return err
	})
}

func (in *installation) place(d *draft, gaps []procfs.Gap) (err error) {
	if start, end := d.set.Extent(d.Bias); !d.exists {
		var found bool
		if d.Area, found = findRoom(gaps, start, end, d.set.AreaSize()); !found {
			return errors.New("there is no free memory within 2 GiB of it")
		}
	}
	d.contents, d.log, err = d.set.Emit(d.Placement, in.mem)
	return err
}

// load has the process map the areas.
func (in *installation) load(call process.Call) error {
	return in.each(func(d *draft) error {
		if err := d.log.Check(in.mem); err != nil || d.exists {
			return err
		}
		return in.allocate(d, call)
	})
}

// fill writes their contents.
func (in *installation) fill() error {
	err := in.each(func(d *draft) error {
		if d.exists {
			return nil
		}
		in.drain.ownCode(in.pid, d.Area, d.end())
		_, err := in.mem.WriteAt(d.contents, int64(d.Area))
		return process.ExplainWrite(err)
	})
	for _, d := range in.wanted {
		d.loaded = true
		if i := slices.IndexFunc(in.areas, func(old area) bool { return old.Area == d.Area }); i >= 0 {
			in.areas[i] = d.area
		} else {
			in.areas = append(in.areas, d.area)
		}
	}
	return err
}

func (in *installation) allocate(d *draft, call process.Call) error {
	if !in.filters.AllowAreas() {
		return errFilter
	}
	for tries := 0; ; tries++ {
		if err := in.drain.register(in.program, d.Area, d.set.AreaSize()); err != nil {
			return err
		}
		at, err := call(unix.SYS_MMAP, d.Area, d.set.AreaSize(), unix.PROT_READ|unix.PROT_EXEC, seccomp.AreaFlags, ^uint64(0), 0)
		if err == nil && at != d.Area {
			err = unix.EINVAL
		}
		if !errors.Is(err, unix.EEXIST) || tries == 10 {
			return os.NewSyscallError("mmap", err)
		}
		// The program has taken the place meanwhile.
		regions, _ := procfs.Memory(in.tid)
		gaps := regions.Gaps()
		for _, other := range in.wanted {
			if other != nil && other != d {
				gaps = without(gaps, other.Area, other.end())
			}
		}
		if err := in.place(d, gaps); err != nil {
			return err
		}
	}
}

// apply brings the tables up to date, and writes the jumps.
func (in *installation) apply() error {
	for _, table := range sites.Tables {
		in.list(table)
	}
	var logs []undo.Log
	for _, d := range in.wanted {
		logs = append(logs, d.log)
	}
	return process.ExplainWrite(undo.ApplyAll(logs, in.mem))
}

// list fills in one kind of table in each area that has it. Where that fails, more stacks are copied, or a stub is not unwound.
func (in *installation) list(table sites.Table) {
	for i, own := range in.areas {
		at := table.At(own.set, own.Placement)
		if at == 0 {
			continue
		}
		// Other threads may be reading the table. So a row keeps its place, and its length is written last.
		var rows []stub.Row
		for _, a := range slices.Concat(in.areas[i:i+1], in.areas[:i], in.areas[i+1:]) {
			if row := table.Row(a.set, a.Placement); row.Length > 0 {
				if !a.loaded {
					row.Length = 1
				}
				rows = append(rows, row)
			}
		}
		writeRows(in.mem, at, rows[:min(len(rows), table.Most)])
	}
}

func writeRows(mem *os.File, at uint64, rows []stub.Row) {
	table := make([]byte, len(rows)*stub.RowSize)
	if _, err := mem.ReadAt(table, int64(at)); err != nil {
		return
	}
	for i, row := range rows {
		offset, b := i*stub.RowSize, row.Bytes()
		if !bytes.HasPrefix(table[offset:], b) {
			_, _ = mem.WriteAt(b[:len(b)-8], int64(at)+int64(offset))
			_, _ = mem.WriteAt(b, int64(at)+int64(offset))
		}
	}
}
