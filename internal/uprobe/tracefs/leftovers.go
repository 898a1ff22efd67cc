package tracefs

import (
	"cmp"
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"
)

// A Leftover is a recorder's event that had to stay defined.
type Leftover struct {
	Event Event
	Why   error // a phrase that follows "it is"
}

var (
	errUnsealed   = errors.New("from an earlier release, whose events cannot be shown to be idle")
	errFormatOpen = errors.New("in use by another tracer, which is reading its format")
)

// removePrivate removes a recorder's event if the kernel shows it to be idle, or returns why not.
func (d *Definitions) removePrivate(e Event) (err error) {
	token, _ := groupToken(e.Group)
	single := d.name == kprobeList || e.Name == guardName // the kernel itself checks an event of one probe
	switch {
	case single:
	case e.Group != groupName(token):
		err = errUnsealed
	default:
		err = d.fs.checkIdle(e)
	}
	if err == nil && d.fs.formatIsOpen(e) {
		err = errFormatOpen
	} else if err == nil {
		err = d.Remove(e)
	}
	switch {
	case isGone(err):
		return nil // another run has removed it
	case errors.Is(err, unix.EBUSY):
		return cmp.Or(d.fs.checkIdle(e), errUsedByPerf)
	}
	return err
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

// formatIsOpen reports whether some process has an event's format file open, which shows in that no
// write lease can be taken. On some older kernels its next read would use the freed event (f_show).
func (t *FS) formatIsOpen(e Event) bool {
	f, err := t.open(path.Join("events", e.Group, e.Name, "format"), unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	return errors.Is(err, unix.EAGAIN)
}

// sweep removes what it can of the events of recorders that have died.
func (g *PrivateGroup) sweep(d *Definitions) {
	list, _ := d.List() // what is missed now, the next run finds
	seen := map[Event]bool{}
	for _, p := range list {
		token, private := groupToken(p.Event.Group)
		if !private || seen[p.Event] {
			continue
		}
		seen[p.Event] = true
		lock := groupLock(token)
		if unix.FcntlFlock(g.uprobes.file.Fd(), unix.F_OFD_GETLK, lock) != nil || lock.Type != unix.F_UNLCK {
			continue
		}
		if err := d.removePrivate(p.Event); err != nil {
			g.Leftovers = append(g.Leftovers, Leftover{p.Event, err})
		}
	}
}
