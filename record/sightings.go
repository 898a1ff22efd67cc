package record

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// sighting is a mapping that the kernel has reported.
type sighting struct {
	tid int
	procfs.Mapping
}

// sightings queues the first mapping of each file.
type sightings struct {
	mu      sync.Mutex
	queue   []sighting
	seen    map[procfs.FileID]bool
	arrived chan struct{}
}

func newSightings() *sightings {
	return &sightings{seen: map[procfs.FileID]bool{}, arrived: make(chan struct{}, 1)}
}

// add is called by the drainer, which must not wait.
func (s *sightings) add(tid int, m procfs.Mapping) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.seen[m.File] {
		s.seen[m.File] = true
		s.queue = append(s.queue, sighting{tid, m})
		select {
		case s.arrived <- struct{}{}:
		default:
		}
	}
}

func (s *sightings) take() []sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := s.queue
	s.queue = nil
	return queue
}

func (l *latecomers) watch() {
	var headStart time.Duration
	if l.tracer != nil {
		headStart = 500 * time.Millisecond // a library is mapped some time before its loader stops
	}
	for {
		select {
		case <-l.quit:
			return
		case <-l.sightings.arrived:
		}
		queue := l.sightings.take()
		select {
		case <-l.quit:
		case <-time.After(headStart):
		}
		l.catchUp(queue)
	}
}

// catchUp attaches to objects for which no thread has waited.
func (l *latecomers) catchUp(queue []sighting) {
	l.attaching.Lock()
	defer l.attaching.Unlock()
	for _, s := range queue {
		f, _ := l.catalog.openMapped(s.tid, s.Mapping)
		if f == nil || l.catalog.planned[f] {
			continue
		}
		im, _ := l.catalog.ofTask(s.tid, selection.Execed)
		if isProgram(f) {
			im = l.catalog.ofProgram(f, selection.Execed, launch.Command{}) // its libraries may be yet to come
		} else if !slices.Contains(im.objects, f) {
			l.catalog.strangers = true
			im = &image{objects: []*objfile.File{f}}
		}
		for _, set := range l.attach(im) {
			why := l.noHold
			if why == "" {
				why = "the thread that loaded it could not be made to wait"
			}
			l.drainer.warn(fmt.Sprintf("the first calls in %s may be missing: %s; give its path with -x to trace it from the start",
				names.Escape(set.File.Path), why))
		}
	}
}
