// Package tracefs defines probes in the kernel and looks up its tracepoints.
package tracefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// FS is an open tracefs.
type FS struct {
	root int
	// Where is the mount point, or "" for a mount that only this process sees.
	Where string
}

// ErrUnsupported is wrapped by errors that no privilege would cure.
var ErrUnsupported = errors.New("not in this kernel")

// Open finds tracefs. Where it is not mounted, Open mounts it without a mount
// point, so the mount ends with the process.
func Open() (*FS, error) {
	var denied error
	for _, dir := range []string{"/sys/kernel/tracing", "/sys/kernel/debug/tracing"} {
		var st unix.Statfs_t
		if unix.Statfs(dir, &st) != nil || st.Type != unix.TRACEFS_MAGIC || st.Flags&unix.ST_RDONLY != 0 {
			continue
		}
		fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err == nil {
			return &FS{root: fd, Where: dir}, nil
		}
		denied = fmt.Errorf("cannot open %s: %w", dir, err)
	}
	fd, err := mountDetached()
	switch {
	case err == nil:
		return &FS{root: fd}, nil
	case denied != nil:
		return nil, denied
	case errors.Is(err, unix.ENODEV):
		return nil, fmt.Errorf("tracefs is %w, which needs CONFIG_UPROBE_EVENTS", ErrUnsupported)
	}
	return nil, fmt.Errorf("tracefs is not mounted at /sys/kernel/tracing, and mounting it failed: %w", err)
}

func mountDetached() (int, error) {
	config, err := unix.Fsopen("tracefs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(config) }()
	if err := unix.FsconfigCreate(config); err != nil {
		return -1, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
}

// Close releases the file system. Probes stay defined.
func (t *FS) Close() error { return unix.Close(t.root) }

func (t *FS) open(name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(t.root, name, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: "tracefs/" + name, Err: err}
	}
	return os.NewFile(uintptr(fd), "tracefs/"+name), nil
}

func (t *FS) read(name string) (string, error) {
	f, err := t.open(name, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(f)
	return string(data), err
}

// Event names a tracepoint or a defined probe.
type Event struct{ Group, Name string }

// String returns the name as perf spells it.
func (e Event) String() string { return e.Group + ":" + e.Name }

// Format returns an event's id and fields.
func (t *FS) Format(e Event) (*tracepoint.Format, error) {
	text, err := t.read(path.Join("events", e.Group, e.Name, "format"))
	if err != nil {
		return nil, err
	}
	return tracepoint.Parse(e.Group, text)
}

// id returns an event's id. Unlike its format, that may be read while another process removes the event.
func (t *FS) id(e Event) (uint64, error) {
	text, err := t.read(path.Join("events", e.Group, e.Name, "id"))
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(strings.TrimSpace(text), 10, 64)
}

// Events lists the tracepoints and the defined probes.
func (t *FS) Events() ([]Event, error) {
	text, err := t.read("available_events")
	var events []Event
	for line := range strings.FieldsSeq(text) {
		if group, name, ok := strings.Cut(line, ":"); ok {
			events = append(events, Event{group, name})
		}
	}
	return events, err
}

// KernelFunctions lists the functions that a kprobe may sit on.
func (t *FS) KernelFunctions() ([]string, error) {
	text, err := t.read("available_filter_functions")
	if err != nil {
		return nil, err
	}
	var functions []string
	for line := range strings.Lines(text) {
		name, _, _ := strings.Cut(strings.TrimSpace(line), " ") // a module's name may follow
		functions = append(functions, name)
	}
	return functions, nil
}
