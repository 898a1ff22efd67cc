package console

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gouprobe/gouprobe/record"
)

const (
	// After a signal, the command gets this long to end by itself, and is
	// recorded meanwhile. Then the recording ends without it.
	grace = time.Second
	// A signal that was sent to the whole process group needs no forwarding, but the receiver
	// cannot tell how it was sent. So a signal is forwarded only if the command is still running
	// after this delay.
	forwardDelay = 100 * time.Millisecond
)

// listen returns the signals that a recording attends to.
func listen(o record.Options) chan os.Signal {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	if len(o.PIDs) > 0 {
		signal.Notify(signals, syscall.SIGTSTP) // a stopped tracer would keep the target waiting
	}
	return signals
}

// cancelOnSignal runs start, and closes its channel on a signal that ends a recording. The signal
// may come too late to cancel the start, so it is put back into signals for the caller.
func cancelOnSignal(signals chan os.Signal, start func(cancel <-chan struct{})) {
	cancel, started, watched := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		for {
			select {
			case <-started:
				return
			case sig := <-signals:
				if sig == syscall.SIGUSR2 || sig == syscall.SIGTSTP {
					continue
				}
				close(cancel)
				select {
				case signals <- sig:
				default: // it is full of others
				}
				return
			}
		}
	}()
	start(cancel)
	close(started)
	<-watched
}

// supervisor attends to a recording's signals and its live line.
type supervisor struct {
	r       *record.Recording
	screen  *screen
	signals <-chan os.Signal
}

func (s *supervisor) until(done <-chan struct{}, live bool) {
	var tick <-chan time.Time
	if live && s.screen.terminal != nil {
		tick = time.Tick(500 * time.Millisecond)
		defer s.screen.status("")
	}
	var last record.Stats
	lastTime := time.Now()
	for {
		select {
		case <-done:
			return
		case sig := <-s.signals:
			s.onSignal(sig.(syscall.Signal))
		case now := <-tick:
			stats := s.r.Stats()
			rate := float64(stats.Samples-last.Samples) / now.Sub(lastTime).Seconds()
			s.screen.status(fmt.Sprintf("[%s, %s/s, %s, %s lost]",
				counted(stats.Samples, "event"), grouped(uint64(rate)), formatSize(stats.Size), grouped(stats.Lost)))
			last, lastTime = stats, now
		}
	}
}

func (s *supervisor) onSignal(sig syscall.Signal) {
	if sig == syscall.SIGUSR2 {
		s.r.Dump()
		return
	}
	if sig == syscall.SIGTSTP {
		s.screen.say("a recording of running processes cannot be suspended; Ctrl-C ends it")
		return
	}
	fromKeyboard := (sig == syscall.SIGINT || sig == syscall.SIGQUIT) && getsKeyboardSignals()
	go func() {
		defer s.r.Stop()
		for i, wait := range []time.Duration{forwardDelay, grace} {
			select {
			case <-s.r.Exited():
				return
			case <-time.After(wait):
			}
			if i == 0 && !fromKeyboard {
				s.r.Signal(sig)
			}
		}
	}()
}
