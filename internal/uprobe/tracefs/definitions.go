package tracefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Definitions is the list of all uprobes, or of all kprobes.
type Definitions struct {
	fs   *FS
	name string
	file *os.File
}

const (
	uprobeList = "uprobe_events"
	kprobeList = "kprobe_events"
)

// Uprobes opens the list of uprobes for changes.
func (t *FS) Uprobes() (*Definitions, error) { return t.definitions(uprobeList) }

// Kprobes opens the list of kprobes for changes.
func (t *FS) Kprobes() (*Definitions, error) { return t.definitions(kprobeList) }

func (t *FS) definitions(name string) (*Definitions, error) {
	// O_TRUNC would remove everyone's probes.
	f, err := t.open(name, unix.O_WRONLY|unix.O_APPEND)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%ss are %w: it was built without CONFIG_%s",
			strings.TrimSuffix(name, "_events"), ErrUnsupported, strings.ToUpper(name))
	} else if err != nil {
		return nil, err
	}
	return &Definitions{fs: t, name: name, file: f}, nil
}

// Close closes the list. Its probes stay defined.
func (d *Definitions) Close() error { return d.file.Close() }

// Add defines a probe.
func (d *Definitions) Add(p Probe) error {
	if err := p.check(); err != nil {
		return err
	}
	line := p.String()
	if len(line) > MaxLine || len(p.Fields) > MaxFields {
		return fmt.Errorf("%s fetches more than the kernel allows in one probe; name fewer values", p.Event)
	}
	if err := d.write(line); err != nil {
		return fmt.Errorf("the kernel refused %q: %w%s", line, err, d.complaint(p.Event))
	}
	return nil
}

// Remove removes all probes of an event. For an event of one probe it fails with
// EBUSY while the event is in use. One of several must be known to be idle: see [seal].
func (d *Definitions) Remove(e Event) error {
	if err := e.check(); err != nil {
		return err
	}
	if err := d.write("-:" + e.Group + "/" + e.Name); err != nil {
		return fmt.Errorf("cannot remove %s: %w", e, err)
	}
	return nil
}

func (d *Definitions) write(line string) error {
	_, err := d.file.WriteString(line + "\n")
	return errors.Unwrap(err) // the errno without the file's name
}

// complaint returns the kernel's last word on a definition of e, or "".
func (d *Definitions) complaint(e Event) string {
	text, _ := d.fs.read("error_log")
	var previous, found string
	for line := range strings.Lines(text) {
		if _, why, ok := strings.Cut(previous, "error: "); ok && strings.Contains(line, e.Group+"/"+e.Name+" ") {
			found = " (" + strings.TrimSpace(why) + ")"
		}
		previous = line
	}
	return found
}

// Defined is a probe as the kernel lists it.
type Defined struct {
	Event  Event
	Return bool
	Rest   string // the place and the fields
}

// Unbounded is like [Probe.Unbounded].
func (d Defined) Unbounded() bool {
	return strings.Contains(d.Rest, ":string") || strings.Contains(d.Rest, ":ustring")
}

// readWhole returns the list's text. The kernel gives it a page at a time and finds
// its place by counting lines (dyn_event_seq_start), so a removal meanwhile makes it
// skip some. Nothing was removed if a second reading begins with the first.
func (d *Definitions) readWhole() (string, error) {
	text, err := d.fs.read(d.name)
	for range 50 {
		if err != nil || text == "" {
			return text, err
		}
		earlier := text
		if text, err = d.fs.read(d.name); strings.HasPrefix(text, earlier) {
			return earlier, err
		}
	}
	return "", fmt.Errorf("other programs keep changing %s; try again", d.name)
}

// List returns the probes that are defined, by anyone.
func (d *Definitions) List() ([]Defined, error) {
	text, err := d.readWhole()
	var list []Defined
	for line := range strings.Lines(text) {
		head, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		kind, event, _ := strings.Cut(head, ":")
		if group, name, ok := strings.Cut(event, "/"); ok {
			list = append(list, Defined{Event{group, name}, strings.HasPrefix(kind, "r"), rest})
		}
	}
	return list, err
}

// CountProbes returns how many probes each event in a list has.
func CountProbes(list []Defined) map[Event]int {
	counts := map[Event]int{}
	for _, p := range list {
		counts[p.Event]++
	}
	return counts
}

// RemoveAllAdvice names the one safe way to remove an event of several probes that has no seal.
const RemoveAllAdvice = `"echo > /sys/kernel/tracing/uprobe_events" removes everyone's uprobes, and the kernel refuses it while any is in use`
