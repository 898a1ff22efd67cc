package console

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/recordextra"
	"github.com/gouprobe/gouprobe/record"
)

// Verbosity says how much to print.
type Verbosity struct {
	Quiet   bool
	Verbose int // how often -v was given
}

const (
	// After a signal, the command gets this long to end by itself, and is
	// recorded meanwhile. Then the recording ends without it.
	grace = time.Second
	// A signal that was sent to the whole process group needs no forwarding, but the receiver
	// cannot tell how it was sent. So a signal is forwarded only if the command is still running
	// after this delay.
	forwardDelay = 100 * time.Millisecond
)

// Record makes a recording, and returns the command's exit status.
func Record(o record.Options, verbosity Verbosity, stderr io.Writer) (int, error) {
	screen := newScreen(stderr)
	o.Warn = func(text string) { screen.say("warning: " + text) }
	if !verbosity.Quiet {
		o.Inform = screen.say
	}
	if verbosity.Verbose > 0 {
		o.Explain = screen.say
	}
	if verbosity.Verbose > 1 {
		recordextra.ListPatches(&o)
	}
	defer objfile.WatchDownloads(Downloads(screen.say, verbosity.Quiet))()
	signals := listen(o)
	defer signal.Stop(signals)

	var r *record.Recording
	var err error
	cancelOnSignal(signals, func(cancel <-chan struct{}) {
		o.Cancel = cancel
		r, err = record.Start(o)
	})
	if err != nil {
		return 0, err
	}
	if !verbosity.Quiet && len(o.Command) == 0 {
		screen.say("tracing " + scope(r.Stats()) + "; Ctrl-C ends the recording")
	}
	s := &supervisor{r: r, screen: screen, signals: signals}
	s.until(r.Done(), !verbosity.Quiet)
	stats, err := r.Wait()
	summarize(screen, o, stats, verbosity.Quiet || err != nil)
	select {
	case <-r.Exited():
		tellOfCrashes(screen, o, stats, r.ExitStatus())
		return r.ExitStatus(), err
	default:
		tellOfCrashes(screen, o, stats, 0)
	}
	// The command runs on untraced, and may do so for long.
	if err != nil {
		screen.say(err.Error())
	}
	if !verbosity.Quiet {
		screen.say("waiting for the command, which is no longer traced")
	}
	if s.until(r.Exited(), false); r.ExitStatus() == 128+int(syscall.SIGTRAP) {
		screen.say("the command died of SIGTRAP; if it copied its own code while it was traced, the copy kept the probes' breakpoints, " +
			"so leave out what it copies with --exclude")
	}
	if err != nil {
		return 1, nil
	}
	return r.ExitStatus(), nil
}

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
	fromKeyboard := (sig == syscall.SIGINT || sig == syscall.SIGQUIT) && inForeground()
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
