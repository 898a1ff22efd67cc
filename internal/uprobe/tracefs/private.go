package tracefs

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// A PrivateGroup is a group of probes that belongs to one running process.
//
// Definitions outlive a process that is killed, so the next one must be able to
// tell the dead from the living. The group's name holds a random number, and
// its owner locks the byte of uprobe_events at that offset. The kernel drops
// the lock when the owner dies, and unlike a pid it means the same in every namespace.
// Make the group before opening perf events: a dying process releases its
// descriptors from the highest down, so the lock then outlasts them.
type PrivateGroup struct {
	// Leftovers are the events of dead recorders that could not be removed.
	Leftovers []Leftover

	fs   *FS
	name string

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
// kernel. The names of a private group's events prevent that. They are as long as the
// kernel allows, and perf's __del_trace_probe_event has no room for such a pair.
// perf goes by the order of names and stops at the first error, so they sort
// last, and it still removes all others.
const (
	privatePrefix = "zz_" + plainPrefix
	plainPrefix   = "gouprobe_run_" // all that release 1 had before the number
	tokenDigits   = 12
)

func padded(name string) string { return name + strings.Repeat("_", MaxName-len(name)) }

func groupName(token int64) string {
	return padded(fmt.Sprintf("%s%0*x_only_gouprobe_may_remove_these", privatePrefix, tokenDigits, token))
}

func groupToken(group string) (int64, bool) {
	digits, ok := strings.CutPrefix(group, plainPrefix)
	if rest, current := strings.CutPrefix(group, privatePrefix); current && len(group) == MaxName {
		digits, ok = rest[:tokenDigits], true
	}
	token, err := strconv.ParseInt(digits, 16, 64)
	return token, ok && len(digits) == tokenDigits && err == nil
}

// Private reports whether e is some recorder's private event.
func Private(e Event) bool {
	_, ok := groupToken(e.Group)
	return ok
}

func groupLock(token int64) *unix.Flock_t {
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: token, Len: 1}
}

// NewPrivateGroup removes the probes of dead recorders, and starts a group for this one.
func (t *FS) NewPrivateGroup() (*PrivateGroup, error) {
	uprobes, err := t.Uprobes()
	if err != nil {
		return nil, err
	}
	token := rand.Int64N(1 << (4 * tokenDigits))
	if err := unix.FcntlFlock(uprobes.file.Fd(), unix.F_OFD_SETLK, groupLock(token)); err != nil {
		_ = uprobes.Close()
		return nil, fmt.Errorf("cannot lock %s: %w", uprobes.file.Name(), err)
	}
	g := &PrivateGroup{fs: t, name: groupName(token), uprobes: uprobes, defined: map[Event]*Definitions{}, seals: map[Event]seal{}}
	g.guard = sync.OnceValue(g.addGuard)
	g.sweep(uprobes)
	if kprobes, err := t.Kprobes(); err == nil {
		g.sweep(kprobes)
		_ = kprobes.Close()
	}
	return g, nil
}

// guardName sorts before the group's other events, and so would also stop a perf that had room for it.
var guardName = padded("guard")

// addGuard puts an event to use that is never hit. While any is in use, the kernel
// refuses to empty uprobe_events (dyn_events_release_all), which would take away
// the definitions that are not open yet. The guard has one definition, and needs no seal.
func (g *PrivateGroup) addGuard() error {
	empty, err := newSeal()
	if err != nil {
		return err
	}
	defer func() { _ = empty.file.Close() }()
	guard := Probe{Event: Event{g.name, guardName}, Place: Through(empty.file)}
	for range 10 {
		if err := g.uprobes.Add(guard); err != nil {
			return err
		}
		g.defined[guard.Event] = g.uprobes
		var anchor *os.File
		id, err := g.fs.id(guard.Event)
		if err == nil {
			anchor, err = openAnchor(id)
		}
		if _, again := g.fs.id(guard.Event); !isGone(again) {
			g.anchors = append(g.anchors, anchor)
			return err
		}
		_ = anchor.Close() // the list was emptied meanwhile, so this is nil or another tracer's event
	}
	return errors.New("another program keeps emptying uprobe_events; stop it and try again")
}

// NewEvent returns an unused name in the group.
func (g *PrivateGroup) NewEvent() Event {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.serial++
	return Event{g.name, padded("p" + strconv.Itoa(g.serial))}
}

// Add defines a probe whose Event came from [PrivateGroup.NewEvent]. A kprobe's event takes no second probe.
func (g *PrivateGroup) Add(p Probe) (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case p.Kernel && g.kprobes == nil:
		g.kprobes, err = g.fs.Kprobes()
	case !p.Kernel && g.defined[p.Event] == nil:
		err = g.addSeal(p)
	}
	if err != nil {
		return err
	}
	return g.add(p)
}

func (g *PrivateGroup) add(p Probe) error {
	d := g.uprobes
	if p.Kernel {
		d = g.kprobes
	}
	if err := d.Add(p); err != nil {
		return err
	}
	g.defined[p.Event] = d
	return nil
}

// addSeal begins the event of a uprobe.
func (g *PrivateGroup) addSeal(p Probe) error {
	if err := g.guard(); err != nil {
		return err
	}
	s, err := newSeal()
	if err != nil {
		return err
	}
	g.seals[p.Event] = s
	return g.add(s.probe(p))
}

// Activate lets perf_event_open take a uprobe event, once all its probes have been added.
//
// The event then stays in use until the group is closed. Closing an event's last
// descriptor waits for all pending uretprobes (uprobe_unregister_sync), which a
// target can prolong for ever. Closing the target's descriptors first takes no
// wait, and leaves it no way to get new uretprobes.
func (g *PrivateGroup) Activate(e Event) (*tracepoint.Format, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	format, err := g.fs.Format(e)
	if err != nil {
		return nil, err
	}
	s := g.seals[e]
	delete(g.seals, e)
	defer func() { _ = s.file.Close() }()
	anchor, err := s.openOnce(format.ID)
	g.anchors, g.shortcuts = append(g.anchors, anchor), append(g.shortcuts, s.shortcut())
	return format, err
}

// idlePatience is how long an event may stay in use after its descriptors are
// closed. A task that had inherited it can be in the middle of its exit.
const idlePatience = time.Second

// Close removes the events, whose perf events must be closed by now, and returns those that have to stay.
func (g *PrivateGroup) Close() (left []Leftover) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.seals {
		_ = s.file.Close()
	}
	for _, page := range g.shortcuts {
		_ = unix.Munmap(page)
	}
	closeAnchors(g.anchors)
	for deadline := time.Now().Add(idlePatience); ; time.Sleep(10 * time.Millisecond) {
		left = nil
		maps.DeleteFunc(g.defined, func(e Event, d *Definitions) bool {
			err := d.removePrivate(e)
			if err != nil {
				left = append(left, Leftover{e, err})
			}
			return err == nil
		})
		if len(left) == 0 || time.Now().After(deadline) {
			break
		}
	}
	if g.kprobes != nil {
		_ = g.kprobes.Close()
	}
	_ = g.uprobes.Close()
	return left
}
