package console

import (
	"io"
	"os/signal"
	"syscall"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/recordextra"
	"github.com/gouprobe/gouprobe/record"
)

// Verbosity says how much to print.
type Verbosity struct {
	Quiet   bool
	Verbose int // how often -v was given
}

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
		screen.say("tracing " + whatIsTraced(r.Stats()) + "; Ctrl-C ends the recording")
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
