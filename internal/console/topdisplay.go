package console

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/recordextra"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/table"
	"github.com/gouprobe/gouprobe/record"
)

const (
	// pollTime is how often a display looks for keys, for a new size, and at who has the terminal.
	pollTime  = 40 * time.Millisecond
	plainRows = 20
)

// display shows a live table again and again: in a pane of a terminal, or else one below the other.
type display struct {
	TopOptions
	table    *table.Live
	r        *record.Recording
	out      io.Writer
	pane     *pane // nil if out is no terminal that can have one
	keyboard *keyboard
	shared   bool     // there is a command, which may write to the terminal too
	sortKeys []string // those that the recording has
	began    time.Time
	wasReset bool
}

func newDisplay(o record.Options, view TopOptions, out io.Writer) *display {
	d := &display{TopOptions: view, table: table.NewLive(), out: out, shared: len(o.Command) > 0}
	d.Table.Terminal = output.Describe(out)
	d.sortKeys = slices.DeleteFunc(table.SortKeys(), func(key string) bool { return table.NeedsOffCPU(key) && !o.OffCPU })
	if terminal := newScreen(out).terminal; terminal != nil {
		d.pane = &pane{terminal: terminal}
	}
	return d
}

// run shows the table until the recording is done or the output fails. It calls quit for the key q.
func (d *display) run(suspend <-chan os.Signal, quit func()) error {
	d.began = time.Now()
	d.table.Begin()
	var poll <-chan time.Time
	if d.pane != nil {
		if poll = time.Tick(pollTime); !d.shared || !term.IsTerminal(unix.Stdin) {
			d.keyboard = openKeyboard(d.pane.terminal)
		}
		defer d.keyboard.close()
		defer d.leave()
	}
	for refresh := time.Tick(d.Interval); ; {
		var err error
		select {
		case <-d.r.Done():
			return nil
		case <-suspend:
			d.suspend()
		case <-refresh:
			err = d.show()
		case <-poll:
			err = d.poll(quit)
		}
		if err != nil {
			return err
		}
	}
}

// leave gives the terminal back as it was found.
func (d *display) leave() {
	if inBackground(d.pane.terminal) {
		d.keyboard.abandon()
	}
	d.keyboard.release()
	d.pane.hide()
}

// suspend does what Ctrl-Z does to a program that does not catch it, after giving the terminal back.
func (d *display) suspend() {
	// The kernel ignores Ctrl-Z where no shell could continue the job. It never ignores SIGSTOP.
	if session, err := unix.Getsid(0); err == nil && session != unix.Getpgrp() {
		d.leave()
		runtime.LockOSThread() // a signal to this very thread takes effect before the call returns
		defer runtime.UnlockOSThread()
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), syscall.SIGSTOP)
	}
}

func (d *display) poll(quit func()) error {
	if inBackground(d.pane.terminal) {
		d.leave()
		return nil
	}
	changed := d.size() != d.pane.shown
	for _, key := range withoutEscapes(d.keyboard.keys()) {
		switch key {
		case 'q':
			quit()
		case 's', '>':
			d.nextSortKey(1)
		case 'S', '<':
			d.nextSortKey(len(d.sortKeys) - 1)
		case 'r':
			d.table.Reset()
			d.began, d.wasReset = time.Now(), true
		}
		changed = true
	}
	if changed {
		return d.show()
	}
	return nil
}

// withoutEscapes drops a sequence such as F4's, which ends in a letter.
func withoutEscapes(typed []byte) []byte {
	if i := slices.Index(typed, '\x1b'); i >= 0 {
		return typed[:i]
	}
	return typed
}

func (d *display) nextSortKey(steps int) {
	d.Table.Sort = d.sortKeys[(slices.Index(d.sortKeys, d.Table.Sort)+steps)%len(d.sortKeys)]
}

// size returns that of the pane, which is zero if the terminal has no room for one.
func (d *display) size() paneSize {
	const scrolling, overhead, fewest = 2, 3, 3 // lines above the pane; those beside the rows; those of a pane
	var s paneSize
	s.width, s.height = terminalSize(d.pane.terminal)
	if s.lines = s.height - scrolling; d.shared {
		s.lines = min(s.lines, max(2*s.height/3, fewest))
	}
	if d.Table.Rows > 0 {
		s.lines = min(s.lines, min(d.Table.Rows, s.lines)+overhead)
	}
	if s.lines < fewest {
		return paneSize{}
	}
	return s
}

func (d *display) show() error {
	if d.pane == nil {
		d.Table.Rows = cmp.Or(d.Table.Rows, plainRows)
		lines := d.table.Frame(d.Table, math.MaxInt32)
		_, err := fmt.Fprintf(d.out, "# %s\n%s\n\n", d.heading(d.r.Stats(), d.precision()), strings.Join(lines, "\n"))
		return err
	}
	size := d.size()
	if size.lines == 0 || inBackground(d.pane.terminal) {
		d.pane.hide()
		return nil
	}
	d.Table.Terminal.Width = size.width
	return d.pane.draw(size, append([]string{d.bar(size.width)}, d.table.Frame(d.Table, size.lines-1)...))
}

func (d *display) precision() time.Duration {
	if d.Interval%time.Second == 0 {
		return time.Second
	}
	return time.Second / 10
}

// heading says what the table covers. Losses come first, so that no narrow terminal cuts them off.
func (d *display) heading(s record.Stats, precision time.Duration) string {
	text := time.Since(d.began).Round(precision).String()
	if d.wasReset {
		text += " since the reset"
	}
	if s.Lost > 0 && s.Elapsed == 0 { // the whole table has a warning of its own
		text = fmt.Sprintf("%s LOST (%s), figures too low; %s", counted(s.Lost, "event"), lostShare(s), text)
	}
	return fmt.Sprintf("%s, %s, by %s", text, whatIsTraced(s), d.Table.Sort)
}

// bar returns the first line of the pane.
func (d *display) bar(width int) string {
	const reverse = "\x1b[7m"
	stats, help := d.r.Stats(), "Ctrl-C ends"
	if d.keyboard != nil {
		help = "q quit  s sort  r reset"
	}
	text, style := names.Prefix(d.heading(stats, d.precision()), width), []byte(reverse)
	if len(text)+2+len(help) > width {
		help = ""
	}
	if stats.Lost > 0 {
		style = d.Table.Terminal.Set(style, output.Red)
	}
	return string(style) + text + strings.Repeat(" ", width-len(text)-len(help)) + help + plainText
}

// finish writes the whole table, and what else there is to say about the recording.
func (d *display) finish(s record.Stats, screen *screen) error {
	d.Table.Terminal = output.Describe(d.out)
	if _, err := fmt.Fprintf(d.out, "# in all: %s\n", d.heading(s, time.Millisecond)); err != nil {
		return err
	}
	err := d.table.Write(d.out, d.Table)
	if s.Crashes > 0 {
		screen.say(fmt.Sprintf(`%d of the traced processes crashed; "gouprobe record" shows where`, s.Crashes))
	}
	if hint := costHint(recordextra.HintsOf(s), s.Elapsed); hint != "" {
		screen.say(hint)
	}
	return err
}

func (d *display) waitForCommand(s *supervisor, suspend <-chan os.Signal) {
	go func() {
		for {
			select {
			case <-suspend:
				d.suspend()
			case <-d.r.Exited():
				return
			}
		}
	}()
	s.until(d.r.Exited(), false)
}
