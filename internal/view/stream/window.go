package stream

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gouprobe/gouprobe/internal/units"
)

// Window is a span of time. It is a flag's value.
type Window struct {
	text     string
	from, to instant
}

type instant struct {
	ns       uint64
	set      bool
	relative bool // to the first event
}

// Set parses START,END. Each is empty, seconds as in the listing, or a duration after the first event.
func (w *Window) Set(text string) (err error) {
	from, to, ok := strings.Cut(text, ",")
	if !ok {
		return errors.New("want START,END, such as 168688.9,168689.1 or 10ms,2s; either may be empty")
	}
	w.text = text
	if w.from, err = parseInstant(from); err != nil {
		return err
	}
	if w.to, err = parseInstant(to); err != nil {
		return err
	}
	if w.from.set && w.to.set && w.from.relative == w.to.relative && w.from.ns > w.to.ns {
		return errors.New("the start is after the end")
	}
	return nil
}

func (w *Window) String() string { return w.text }

// Type names the value in a command's help.
func (w *Window) Type() string { return "START,END" }

// absolute reports whether an end of the window is a reading of the clock.
func (w *Window) absolute() bool { return w.from.set && !w.from.relative || w.to.set && !w.to.relative }

func parseInstant(text string) (instant, error) {
	if text = strings.TrimSpace(text); text == "" {
		return instant{}, nil
	}
	relative := strings.Trim(text, "0123456789.") != ""
	d, err := units.Duration(text)
	if err != nil || d < 0 {
		return instant{}, fmt.Errorf("%q is neither seconds, as in the listing, nor a duration such as 10ms", text)
	}
	return instant{uint64(d), true, relative}, nil
}

func (i instant) resolve(start, unset uint64) uint64 {
	switch {
	case !i.set:
		return unset
	case i.relative:
		return start + i.ns
	}
	return i.ns
}
