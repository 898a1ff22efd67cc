package record

import (
	"sync"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// taskMapping is a mapping and the thread that made it.
type taskMapping struct {
	tid int
	procfs.Mapping
}

// mappingQueue holds the first mapping of each file.
type mappingQueue struct {
	mu      sync.Mutex
	queue   []taskMapping
	seen    map[procfs.FileID]bool
	arrived chan struct{}
}

func newMappingQueue() *mappingQueue {
	return &mappingQueue{seen: map[procfs.FileID]bool{}, arrived: make(chan struct{}, 1)}
}

// add never blocks for long.
func (q *mappingQueue) add(tid int, m procfs.Mapping) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.seen[m.File] {
		q.seen[m.File] = true
		q.queue = append(q.queue, taskMapping{tid, m})
		select {
		case q.arrived <- struct{}{}:
		default:
		}
	}
}

func (q *mappingQueue) take() []taskMapping {
	q.mu.Lock()
	defer q.mu.Unlock()
	queue := q.queue
	q.queue = nil
	return queue
}
