package record

import "sync"

// Reason says why a recording ended.
type Reason int

// The reasons.
const (
	Running     Reason = iota // it has not ended
	TargetEnded               // the command ended, or all the processes given
	Stopped                   // by Stop
	TimeIsUp                  // Options.Duration
	FileIsFull                // Options.MaxSize
	WriteFailed               // Wait returns the error
	Overwritten               // someone opened a probed file for writing
)

// ending keeps the first reason that a recording is given to end.
type ending struct {
	once    sync.Once
	decided chan struct{} // closed once there is one
	first   Reason
}

func newEnding() *ending { return &ending{decided: make(chan struct{})} }

func (e *ending) because(why Reason) {
	e.once.Do(func() {
		e.first = why
		close(e.decided)
	})
}

func (e *ending) reason() Reason {
	select {
	case <-e.decided:
		return e.first
	default:
		return Running
	}
}
