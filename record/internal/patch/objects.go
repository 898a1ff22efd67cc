package patch

import (
	"debug/elf"
	"os"
	"slices"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/sites"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

// objects knows the patches for the files that the target maps, and what those files do.
type objects struct {
	options sites.Options

	// opening guards the next two. The recording's own files may be in use for planning at any time.
	opening sync.Mutex
	files   *target.ObjectCache
	mapped  map[*objfile.File]*object

	mu      sync.Mutex // guards the rest
	planned []plannedSet
	habits  map[procfs.MappedFile]survey.Habits
}

type plannedSet struct {
	procfs.MappedFile
	*sites.Set
}

// object is a file that a traced process has mapped.
type object struct {
	*objfile.File
	survey.Habits
	identity probetab.Object
	// watch returns the patches for a file in which nothing is traced, or nil if it needs none.
	watch func() *sites.Set
}

func newObjects(env engine.Env, options sites.Options) *objects {
	return &objects{
		options: options, files: target.NewObjectCache(env.DebugDirs, env.Cleanup),
		mapped: map[*objfile.File]*object{}, habits: map[procfs.MappedFile]survey.Habits{},
	}
}

func identify(f *objfile.File) procfs.MappedFile { return procfs.Identify(f.OSFile(), f.Path) }

// isOverwritten reports whether a file has been written to since it was identified.
func isOverwritten(f *objfile.File, was probetab.Object) bool {
	now, err := f.OSFile().Stat()
	return err == nil && (now.Size() != was.Size || now.ModTime().UnixNano() != was.ModTime)
}

func (o *objects) add(set *sites.Set) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.planned = append(o.planned, plannedSet{identify(set.File), set})
}

// setFor returns the patches that have been planned for a mapping's file, or nil.
func (o *objects) setFor(m procfs.Mapping) *sites.Set {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(o.planned, func(p plannedSet) bool { return p.Is(m) }); i >= 0 {
		return o.planned[i].Set
	}
	return nil
}

// mayNeed reports whether patches have been planned that a process may come to need. With execs, it may start any program.
func (o *objects) mayNeed(code []procfs.Mapping, execs bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.planned, func(p plannedSet) bool { return execs || p.File.IsLibrary() || slices.ContainsFunc(code, p.Is) })
}

func (o *objects) habitsOf(code *flow.Object) survey.Habits {
	key := identify(code.File())
	o.mu.Lock()
	h, known := o.habits[key]
	o.mu.Unlock()
	if !known {
		h = survey.HabitsOf(code)
		o.mu.Lock()
		o.habits[key] = h
		o.mu.Unlock()
	}
	return h
}

// at returns the object behind a thread's mapping, or nil.
func (o *objects) at(tid int, m procfs.Mapping) *object {
	o.opening.Lock()
	defer o.opening.Unlock()
	f, _ := o.files.OpenMapped(tid, m)
	return o.of(f)
}

// planWatch plans the hooks of a library in which nothing is traced, before a process waits for them.
func (o *objects) planWatch(path string) {
	o.opening.Lock()
	f, _ := o.files.OpenPath(path)
	library := o.of(f)
	o.opening.Unlock()
	if library != nil {
		library.watch()
	}
}

// of returns the object for a file, or nil for nil. The caller holds opening.
func (o *objects) of(f *objfile.File) *object {
	if f == nil || o.mapped[f] != nil {
		return o.mapped[f]
	}
	o.mapped[f] = &object{File: f, identity: selection.Identify(f), Habits: o.habitsOf(flow.New(f)), watch: sync.OnceValue(func() *sites.Set {
		o.opening.Lock()
		defer o.opening.Unlock()
		return sites.Watch(flow.New(f), o.options)
	})}
	return o.mapped[f]
}

// biasOf returns what a loader has added to a file's addresses, given all of a process's code. It reports
// false unless m is the start of the file's code, and all the rest is where a loader would put it.
func biasOf(f *objfile.File, m procfs.Mapping, code []procfs.Mapping) (bias uint64, ok bool) {
	page := uint64(os.Getpagesize())
	segments := slices.DeleteFunc(slices.Clone(f.Segments()), func(p elf.ProgHeader) bool { return p.Flags&elf.PF_X == 0 || p.Filesz == 0 })
	if len(segments) == 0 || segments[0].Off&^(page-1) != m.Offset {
		return 0, false
	}
	bias = m.Start - segments[0].Vaddr&^(page-1)
	for _, p := range segments {
		for at := p.Vaddr; at < p.Vaddr+p.Filesz; {
			i := slices.IndexFunc(code, func(c procfs.Mapping) bool { return c.Start <= bias+at && bias+at < c.End })
			if i < 0 || code[i].File != m.File || code[i].Offset+(bias+at-code[i].Start) != p.Off+(at-p.Vaddr) {
				return 0, false
			}
			at = code[i].End - bias
		}
	}
	return bias, f.Type != elf.ET_EXEC || bias == 0
}
