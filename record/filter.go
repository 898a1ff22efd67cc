package record

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/gouprobe/gouprobe/internal/host/livepipe"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/scope"
	"github.com/gouprobe/gouprobe/record/internal/sink"
)

// filter stands between the engine and the file, if only some calls are to be kept or there are triggers.
type filter struct {
	*scope.Scope
	in      *sink.Sink // takes all that the engine records
	pipe    *os.File   // in writes to a copy of it
	started bool
}

func newFilter(o *Options, wanted scope.Options, engineName string, file *sink.Sink, undo *cleanup.Stack) (*filter, error) {
	from, to, err := livepipe.New()
	if err != nil {
		return nil, fmt.Errorf("cannot filter the recording: %w", err)
	}
	f := &filter{Scope: scope.New(from, file, wanted), pipe: to}
	undo.Push(func() {
		if _ = to.Close(); f.started {
			_ = f.Wait()
		}
		_ = from.Close()
	})
	f.in = sink.New(sink.Options{Output: "-", Pipe: to, Warn: o.Warn, Filtered: file, Found: f.Found}, undo)
	session := o.session(engineName)
	session.Scope, session.Partial = nil, false
	f.in.Note(probetab.Note{Session: session})
	return f, nil
}

func (f *filter) start() error {
	f.started = true
	f.Start()
	return errors.Join(f.in.Create(), f.pipe.Close())
}

// failed is closed if the filter stops before the engine does. f may be nil.
func (f *filter) failed() <-chan struct{} {
	if f == nil {
		return nil
	}
	return f.Done()
}

// finishFilter waits until the filter, if there is one, has dealt with the engine's last records.
func (r *Recording) finishFilter() error {
	if r.filter == nil {
		return nil
	}
	err := errors.Join(r.filter.in.Close(), r.filter.Wait())
	if len(r.opts.Triggers) > 0 && !r.crashedUnseen() {
		r.file.Discard()
	}
	return err
}

// crashedUnseen reports whether the command has died of a crash that the engine has no sample of.
func (r *Recording) crashedUnseen() bool {
	select {
	case <-r.target.Exited():
		return r.sink.Counts().Crashes == 0 && slices.Contains(probetab.CrashSignals, syscall.Signal(r.target.ExitStatus()-128))
	default:
		return false
	}
}
