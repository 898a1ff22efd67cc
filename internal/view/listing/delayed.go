package listing

import (
	"sync"
	"time"

	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// foldDelay is how long a live tree holds lines back, so that they may fold.
const foldDelay = 250 * time.Millisecond

// delayedPrinter folds a live tree. A pipe is read in small pieces, and to write all lines before each
// read would cut every fold short. A read may also block for long, so a timer writes them.
type delayedPrinter struct {
	mu    sync.Mutex
	tree  *treePrinter
	timer *time.Timer // nil unless it is running
}

func (p *delayedPrinter) print(e *stream.Event) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tree.print(e)
}

func (p *delayedPrinter) pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		p.timer = time.AfterFunc(foldDelay, p.expire)
	}
}

func (p *delayedPrinter) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer = nil
		p.tree.pause()
	}
}

func (p *delayedPrinter) finish() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	return p.tree.finish()
}
