package record

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/launch"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

// lateObjects attaches to the objects that the target loads or execs later.
//
// The engine tells of them in two ways. If it can make the thread wait, nothing
// is missed. It reports mappings in any case, but then the thread has run on,
// and so the user is told that calls may be missing.
type lateObjects struct {
	mu      sync.Mutex // guards the catalog and stopped
	catalog *catalog
	stopped bool

	noWaiting string // why threads do not wait, or ""
	mappings  *mappingQueue
	quit      chan struct{}
	watcher   sync.WaitGroup
}

func newLateObjects(c *catalog) *lateObjects {
	return &lateObjects{catalog: c, mappings: newMappingQueue(), quit: make(chan struct{})}
}

// start is called once the engine runs.
func (l *lateObjects) start(noWaiting string) {
	l.noWaiting = noWaiting
	if t := l.catalog.target; noWaiting == "" && !t.Launching() {
		// Running processes may have loaded more while the first sites were attached.
		for _, pid := range t.Processes() {
			if tid, alive := procfs.LiveThread(pid); alive {
				l.Waiting(tid)
			}
		}
	}
	l.watcher.Go(l.watch)
}

// Mapped implements [engine.Follower].
func (l *lateObjects) Mapped(tid int, m procfs.Mapping) { l.mappings.add(tid, m) }

// Waiting implements [engine.Follower].
func (l *lateObjects) Waiting(tid int) { l.attachTo(tid, false) }

// Execed implements [engine.Follower].
func (l *lateObjects) Execed(tid int) { l.attachTo(tid, true) }

func (l *lateObjects) attachTo(tid int, withoutLibraries bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	im, err := l.catalog.objects.ImageOfTask(tid, selection.Execed)
	if err != nil {
		return // it has been killed, or is a program that cannot be traced
	}
	if !withoutLibraries && im.Main != nil && im.Main.Interp() != "" && len(im.Objects) <= 2 {
		return // just after an exec; the loader stops again when it has the libraries
	}
	l.attach(im)
}

// attach attaches to what is new and selected in an image, and returns that.
func (l *lateObjects) attach(im *target.Image) []engine.Sites {
	sites, err := l.catalog.plan(im)
	if err == nil {
		var more []engine.Sites
		more, err = l.catalog.widen(im)
		sites = append(sites, more...)
	}
	if len(sites) > 0 && !l.stopped {
		err = errors.Join(err, l.catalog.engine.Attach(sites))
	}
	if err != nil {
		l.catalog.sink.Warn("an object that was loaded later is not traced: " + names.Escape(err.Error()))
		return nil
	}
	return sites
}

func (l *lateObjects) watch() {
	var headStart time.Duration
	if l.noWaiting == "" {
		headStart = 500 * time.Millisecond // a library is mapped some time before its loader stops
	}
	for {
		select {
		case <-l.quit:
			return
		case <-l.mappings.arrived:
		}
		queue := l.mappings.take()
		select {
		case <-l.quit:
		case <-time.After(headStart):
		}
		l.catchUp(queue)
	}
}

// catchUp attaches to objects for which no thread has waited.
func (l *lateObjects) catchUp(queue []taskMapping) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range queue {
		f, _ := l.catalog.objects.OpenMapped(s.tid, s.Mapping)
		if f == nil || l.catalog.planned[f] {
			continue
		}
		im, _ := l.catalog.objects.ImageOfTask(s.tid, selection.Execed)
		if f.IsProgram() {
			im = l.catalog.objects.ImageOfProgram(f, selection.Execed, launch.Command{}) // its libraries may be yet to come
		} else if !slices.Contains(im.Objects, f) {
			l.catalog.unknownProcesses = true
			im = &target.Image{Objects: []*objfile.File{f}}
		}
		for _, sites := range l.attach(im) {
			why := cmp.Or(l.noWaiting, "the thread that loaded it could not be made to wait")
			l.catalog.sink.Warn(fmt.Sprintf("the first calls in %s may be missing: %s; give its path with -x to trace it from the start",
				names.Escape(sites.Path()), why))
		}
	}
}

// stop ends all attaching. It may be called again.
func (l *lateObjects) stop() {
	l.mu.Lock()
	if !l.stopped {
		l.stopped = true
		close(l.quit)
	}
	l.mu.Unlock()
	l.watcher.Wait()
}

// finish reports what has never matched. That is an error if nothing at all was traced.
func (l *lateObjects) finish() error {
	l.catchUp(l.mappings.take())
	for _, f := range l.catalog.overlooked() {
		l.catalog.sink.Advise(fmt.Sprintf("the command ran %[1]s, which is not traced; to trace it, add -x %[1]s", names.Escape(f.Path)))
	}
	problems := l.catalog.problems()
	if !l.catalog.found && l.catalog.sink.Counts().Samples == 0 {
		return errors.Join(problems...)
	}
	for _, err := range problems {
		l.catalog.sink.Advise(err.Error())
	}
	return nil
}
