package tracefs

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// A Lease is a group of probes that belongs to one running process.
//
// Definitions outlive a process that is killed, so the next one must be able to
// tell the dead from the living. The group's name holds a random number, and
// its owner locks the byte of uprobe_events at that offset. The kernel drops
// the lock when the owner dies, and unlike a pid it means the same in every namespace.
// Take the lease before opening perf events: a dying process releases its
// descriptors from the highest down, so the lock then outlasts them.
type Lease struct {
	// Leftovers are the events of dead recorders that could not be removed.
	Leftovers []Leftover

	fs    *FS
	group string

	mu        sync.Mutex
	uprobes   *Definitions
	kprobes   *Definitions // opened on first use
	defined   map[Event]*Definitions
	seals     map[Event]seal // of the uprobe events that have yet to be opened
	anchors   []*os.File
	shortcuts [][]byte
	serial    int
	guard     func() error // addGuard, once
}

// "perf probe --del" would remove an event that is in use, and so crash the
// kernel. The names of a lease's events prevent that. They are as long as the
// kernel allows, and perf's __del_trace_probe_event has no room for such a pair.
// perf goes by the order of names and stops at the first error, so they sort
// last, and it still removes all others.
const (
	leasePrefix = "zz_" + plainPrefix
	plainPrefix = "gouprobe_run_" // all that release 1 had before the number
	leaseDigits = 12
)

func padded(name string) string { return name + strings.Repeat("_", MaxName-len(name)) }

func leaseGroup(token int64) string {
	return padded(fmt.Sprintf("%s%0*x_only_gouprobe_may_remove_these", leasePrefix, leaseDigits, token))
}

func leaseToken(group string) (int64, bool) {
	digits, ok := strings.CutPrefix(group, plainPrefix)
	if rest, current := strings.CutPrefix(group, leasePrefix); current && len(group) == MaxName {
		digits, ok = rest[:leaseDigits], true
	}
	token, err := strconv.ParseInt(digits, 16, 64)
	return token, ok && len(digits) == leaseDigits && err == nil
}

// Leased reports whether e is some recorder's private event.
func Leased(e Event) bool {
	_, ok := leaseToken(e.Group)
	return ok
}

func leaseLock(token int64) *unix.Flock_t {
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: token, Len: 1}
}

// Lease removes the probes of dead leases and takes a new one.
func (t *FS) Lease() (*Lease, error) {
	uprobes, err := t.Uprobes()
	if err != nil {
		return nil, err
	}
	token := rand.Int64N(1 << (4 * leaseDigits))
	if err := unix.FcntlFlock(uprobes.file.Fd(), unix.F_OFD_SETLK, leaseLock(token)); err != nil {
		_ = uprobes.Close()
		return nil, fmt.Errorf("cannot lock %s: %w", uprobes.file.Name(), err)
	}
	l := &Lease{fs: t, group: leaseGroup(token), uprobes: uprobes, defined: map[Event]*Definitions{}, seals: map[Event]seal{}}
	l.guard = sync.OnceValue(l.addGuard)
	l.sweep(uprobes)
	if kprobes, err := t.Kprobes(); err == nil {
		l.sweep(kprobes)
		_ = kprobes.Close()
	}
	return l, nil
}

// guardName sorts before the lease's other events, and so would also stop a perf that had room for it.
var guardName = padded("guard")

// addGuard puts an event to use that is never hit. While any is in use, the kernel
// refuses to empty uprobe_events (dyn_events_release_all), which would take away
// the definitions that are not open yet. The guard has one definition, and needs no seal.
func (l *Lease) addGuard() error {
	empty, err := newSeal()
	if err != nil {
		return err
	}
	defer func() { _ = empty.file.Close() }()
	guard := Probe{Event: Event{l.group, guardName}, Place: Through(empty.file)}
	for range 10 {
		if err := l.uprobes.Add(guard); err != nil {
			return err
		}
		l.defined[guard.Event] = l.uprobes
		var anchor *os.File
		id, err := l.fs.id(guard.Event)
		if err == nil {
			anchor, err = openAnchor(id)
		}
		if _, again := l.fs.id(guard.Event); !isGone(again) {
			l.anchors = append(l.anchors, anchor)
			return err
		}
		_ = anchor.Close() // the list was emptied meanwhile, so this is nil or a stranger's
	}
	return errors.New("another program keeps emptying uprobe_events; stop it and try again")
}

// NewEvent returns an unused name in the lease's group.
func (l *Lease) NewEvent() Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial++
	return Event{l.group, padded("p" + strconv.Itoa(l.serial))}
}

// Add defines a probe whose Event came from [Lease.NewEvent]. A kprobe's event takes no second probe.
func (l *Lease) Add(p Probe) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case p.Kernel && l.kprobes == nil:
		l.kprobes, err = l.fs.Kprobes()
	case !p.Kernel && l.defined[p.Event] == nil:
		err = l.addSeal(p)
	}
	if err != nil {
		return err
	}
	return l.add(p)
}

func (l *Lease) add(p Probe) error {
	d := l.uprobes
	if p.Kernel {
		d = l.kprobes
	}
	if err := d.Add(p); err != nil {
		return err
	}
	l.defined[p.Event] = d
	return nil
}

// addSeal begins the event of a uprobe.
func (l *Lease) addSeal(p Probe) error {
	if err := l.guard(); err != nil {
		return err
	}
	s, err := newSeal()
	if err != nil {
		return err
	}
	l.seals[p.Event] = s
	return l.add(s.probe(p))
}

// Activate lets perf_event_open take a uprobe event, once all its probes have been added.
//
// The event then stays in use until the lease ends. Closing an event's last
// descriptor waits for all pending uretprobes (uprobe_unregister_sync), which a
// target can prolong for ever. Closing the target's descriptors first takes no
// wait, and leaves it no way to get new uretprobes.
func (l *Lease) Activate(e Event) (*tracepoint.Format, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	format, err := l.fs.Format(e)
	if err != nil {
		return nil, err
	}
	s := l.seals[e]
	delete(l.seals, e)
	defer func() { _ = s.file.Close() }()
	anchor, err := s.openOnce(format.ID)
	l.anchors, l.shortcuts = append(l.anchors, anchor), append(l.shortcuts, s.shortcut())
	return format, err
}

// idlePatience is how long an event may stay in use after its descriptors are
// closed. A task that had inherited it can be in the middle of its exit.
const idlePatience = time.Second

// Close ends the lease, whose perf events must be closed, and returns the events that could not be removed.
func (l *Lease) Close() (left []Leftover) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.seals {
		_ = s.file.Close()
	}
	for _, page := range l.shortcuts {
		_ = unix.Munmap(page)
	}
	for _, anchor := range slices.Backward(l.anchors) {
		_ = anchor.Close() // nil after an error
	}
	for deadline := time.Now().Add(idlePatience); ; time.Sleep(10 * time.Millisecond) {
		left = nil
		maps.DeleteFunc(l.defined, func(e Event, d *Definitions) bool {
			err := d.removeLeased(e)
			if err != nil {
				left = append(left, Leftover{e, err})
			}
			return err == nil
		})
		if len(left) == 0 || time.Now().After(deadline) {
			break
		}
	}
	if l.kprobes != nil {
		_ = l.kprobes.Close()
	}
	_ = l.uprobes.Close()
	return left
}
