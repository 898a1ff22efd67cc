package console

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/host/livepipe"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/internal/view/table"
	"github.com/gouprobe/gouprobe/record"
	"github.com/gouprobe/gouprobe/report"
)

// TopOptions say how to show a live table.
type TopOptions struct {
	Table    table.Options
	Interval time.Duration
}

// Top shows the table of a recording while it is made, and whole at its end. It returns the command's exit status.
// Whatever goes wrong with the table or its output, the recording is ended in good order.
func Top(o record.Options, view TopOptions, stdout, stderr io.Writer) (int, error) {
	screen, d := newScreen(stderr), newDisplay(o, view, stdout)
	// The reader finds the recorder's warnings in the recording, and would repeat them.
	var warned sync.Map
	var failed atomic.Bool
	warn := func(text string) {
		if _, again := warned.LoadOrStore(names.Escape(text), true); !again && !failed.Load() {
			screen.say("warning: " + text)
		}
	}
	o.Warn, o.Inform = warn, screen.say
	recordLeast(&o)
	defer objfile.WatchDownloads(Downloads(screen.say, false))()
	signals, suspend, stopListening := listenForTop(o, d.pane != nil)
	defer stopListening()

	ended := make(chan struct{})
	pipe, waitForTable, err := readInto(d.table, report.Options{DebugDirs: o.DebugDirs, Warn: warn}, func() { close(ended) })
	if err != nil {
		return 0, err
	}
	cancelOnSignal(signals, func(cancel <-chan struct{}) {
		o.Pipe, o.Cancel = pipe, cancel
		d.r, err = record.Start(o)
	})
	if err != nil {
		failed.Store(true)
		_ = waitForTable() // it has had nothing to read
		return 0, err
	}
	r := d.r
	go func() {
		<-ended
		r.Stop()
	}()

	var showErr error
	var showing sync.WaitGroup
	showing.Go(func() { // apart from the signals, since the output may block
		defer r.Stop()
		showErr = livepipe.CatchPanic("internal error", func() error {
			return d.run(suspend, func() {
				select {
				case signals <- syscall.SIGTERM:
				default: // it is full of others
				}
			})
		})
	})
	s := &supervisor{r: r, screen: screen, signals: signals}
	s.until(r.Done(), false)
	stats, err := r.Wait()
	err = errors.Join(err, waitForTable())
	if d.pane == nil && isClosed(r.Exited()) {
		signal.Stop(signals) // nothing is left to undo, and the output may block for good
	}
	if showing.Wait(); showErr == nil {
		showErr = d.finish(stats, screen)
	}
	err = errors.Join(err, output.IgnoreClosedPipe(showErr))

	if isClosed(r.Exited()) {
		return r.ExitStatus(), err
	}
	if err != nil {
		screen.say(err.Error())
	}
	screen.say("waiting for the command, which is no longer traced")
	if d.waitForCommand(s, suspend); err != nil {
		return 1, nil
	}
	return r.ExitStatus(), nil
}

// recordLeast leaves out of a recording what neither the table nor a filter needs.
func recordLeast(o *record.Options) {
	if len(o.Under) == 0 { // its function may be known only from the stacks
		o.CallGraph = "none"
	}
	if len(o.Where) == 0 {
		o.Args = "none"
	}
	if o.Engine == record.EnginePatch {
		o.Pack = "always"
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// listenForTop returns the signals that Record would get, and those that ask to suspend a program that has a pane.
func listenForTop(o record.Options, hasPane bool) (signals, suspend chan os.Signal, stop func()) {
	signals, suspend = listen(o), make(chan os.Signal, 1)
	if len(o.PIDs) == 0 && hasPane {
		signal.Notify(suspend, syscall.SIGTSTP)
	}
	// Otherwise Go dies of a closed standard output, with the probes in place.
	closedPipes := make(chan os.Signal, 1)
	signal.Notify(closedPipes, syscall.SIGPIPE)
	return signals, suspend, func() {
		signal.Stop(signals)
		signal.Stop(suspend)
		signal.Stop(closedPipes)
	}
}

// readInto starts to read into a table what is written to the pipe that it returns. When that ends, also by
// failing, it calls ended, and empties the pipe so that the recorder never waits for it. The function wait closes the pipe.
func readInto(t *table.Live, o report.Options, ended func()) (pipe *os.File, wait func() error, err error) {
	in, pipe, err := livepipe.New()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot make a pipe for the recording: %w", err)
	}
	done := make(chan error, 1)
	go func() {
		defer func() { _ = in.Close() }()
		src := stream.Source{Path: fmt.Sprintf("/proc/self/fd/%d", in.Fd()), Options: o}
		err := livepipe.CatchPanic("internal error", func() error { return t.Read(src) })
		ended()
		_, _ = io.Copy(io.Discard, in)
		done <- err
	}()
	return pipe, func() error {
		_ = pipe.Close()
		return <-done
	}, nil
}
