package probecmd

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

// kernel is the lists of defined probes.
type kernel struct {
	fs               *tracefs.FS
	uprobes, kprobes *tracefs.Definitions // kprobes may be nil
}

func withKernel(do func(kernel) error) (err error) {
	defer func() {
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w; lasting probes need root, so try sudo", err)
		}
	}()
	var k kernel
	if k.fs, err = tracefs.Open(); err != nil {
		return err
	}
	defer func() { _ = k.fs.Close() }()
	if k.uprobes, err = k.fs.Uprobes(); err != nil {
		return err
	}
	defer func() { _ = k.uprobes.Close() }()
	if k.kprobes, err = k.fs.Kprobes(); err == nil {
		defer func() { _ = k.kprobes.Close() }()
	} else if !errors.Is(err, tracefs.ErrUnsupported) {
		return err
	}
	return do(k)
}

// lasting is a defined probe that is no recorder's own.
type lasting struct {
	tracefs.Defined
	list   *tracefs.Definitions
	where  string // as the kernel lists it
	path   string // of a uprobe
	offset addr.Off
	fields []string
}

var uprobePlace = regexp.MustCompile(`^(.*):0x([[:xdigit:]]+)(?:\(.*\))?$`)

func (k kernel) lasting(keep func(lasting) bool) ([]lasting, error) {
	var probes []lasting
	for _, list := range []*tracefs.Definitions{k.uprobes, k.kprobes} {
		if list == nil {
			continue
		}
		defined, err := list.List()
		if err != nil {
			return nil, err
		}
		for _, d := range defined {
			if tracefs.Private(d.Event) {
				continue
			}
			where, fields, _ := strings.Cut(d.Rest, " ")
			p := lasting{Defined: d, list: list, where: where}
			for field := range strings.FieldsSeq(fields) {
				name, _, _ := strings.Cut(field, "=")
				p.fields = append(p.fields, name)
			}
			if m := uprobePlace.FindStringSubmatch(where); m != nil {
				offset, _ := strconv.ParseUint(m[2], 16, 64)
				p.path, p.offset = m[1], addr.Off(offset)
			}
			if keep(p) {
				probes = append(probes, p)
			}
		}
	}
	return probes, nil
}

// filter returns the test for a glob, [GROUP:]EVENT, and for the command's object if it has one.
func (c Command) filter(glob string) (func(lasting) bool, error) {
	if !strings.Contains(glob, ":") {
		glob = "*:" + glob
	}
	pattern, object := names.Glob(glob), ""
	if c.Object != "" {
		var err error
		if object, err = locate(c.Object); err != nil {
			return nil, err
		}
	}
	return func(p lasting) bool {
		here := object == "" || p.path == object || byDescriptor(p.path) && p.Event.Group == place.Group(object)
		return here && pattern.Match(p.Event.String())
	}, nil
}

// byDescriptor reports whether a path meant something only to the process that defined the probe.
func byDescriptor(path string) bool { return strings.HasPrefix(path, "/proc/self/") }

// List prints the lasting probes that match a glob, whoever defined them.
func (c Command) List(glob string) error {
	keep, err := c.filter(glob)
	if err != nil {
		return err
	}
	return withKernel(func(k kernel) error {
		probes, err := k.lasting(keep)
		if err == nil {
			_, err = fmt.Fprint(c.Out, c.describe(probes))
		}
		return err
	})
}

// Delete removes the lasting probes that match a glob.
func (c Command) Delete(glob string) error {
	keep, err := c.filter(glob)
	if err != nil {
		return err
	}
	return withKernel(func(k kernel) error {
		probes, err := k.lasting(func(lasting) bool { return true })
		if err != nil {
			return err
		}
		// An event's probes may lie in several objects, so all are counted.
		sites := map[tracefs.Event]int{}
		var have []string
		for _, p := range probes {
			sites[p.Event]++
			have = append(have, p.Event.String())
		}
		if probes = slices.DeleteFunc(probes, func(p lasting) bool { return !keep(p) }); len(probes) == 0 {
			return fmt.Errorf("no probe matches %q%s", glob, place.Offer(glob, have))
		}
		var errs []error
		for _, p := range probes {
			n := sites[p.Event]
			if sites[p.Event] = 0; n > 1 {
				// unregister_trace_uprobe frees all but the last probe without checking that the event is idle.
				errs = append(errs, fmt.Errorf("%s has %d probes, and removing it while it is recorded can crash the kernel; %s",
					p.Event, n, tracefs.RemoveAllAdvice))
			}
			if n != 1 {
				continue
			}
			err := p.list.Remove(p.Event)
			if errors.Is(err, unix.EBUSY) {
				err = fmt.Errorf("cannot remove %s while it is being recorded", p.Event)
			} else if err == nil {
				_, err = fmt.Fprintf(c.Out, "Removed event: %s\n", p.Event)
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
}

// describe returns a line for each probe, as perf probe --list does.
func (c Command) describe(probes []lasting) string {
	slices.SortStableFunc(probes, func(a, b lasting) int { return strings.Compare(a.Event.String(), b.Event.String()) })
	objects := map[string]place.Finder{}
	var text strings.Builder
	for _, p := range probes {
		f, tried := objects[p.path]
		if !tried && p.path != "" && !byDescriptor(p.path) {
			if file, err := objfile.OpenWith(p.path, objfile.Options{DebugDirs: c.DebugDirs}); err == nil {
				defer func() { _ = file.Close() }()
				f = place.Finder{File: file, Info: debuginfo.Open(file)}
			}
			objects[p.path] = f
		}
		line := fmt.Sprintf("  %-20s (on %s", p.Event, p.source(f))
		if len(p.fields) > 0 {
			line += " with " + strings.Join(p.fields, " ")
		}
		text.WriteString(names.Escape(line) + ")\n")
	}
	return text.String()
}

// source says where the probe is, in the syntax of a spec as far as its file allows.
func (p lasting) source(f place.Finder) string {
	suffix := ""
	if p.Return {
		suffix = "%return"
	}
	if p.path == "" {
		return p.where + suffix
	}
	where := fmt.Sprintf("@+%#x", p.offset) + suffix
	if f.File != nil {
		if v, ok := f.File.Virt(p.offset); ok {
			where = sourceAt(f, v, suffix)
		}
	}
	return where + " in " + p.path
}

func sourceAt(f place.Finder, v addr.Virt, suffix string) string {
	at := f.At(v)
	frames, d := f.Info.Frames(v), f.Info.InnermostAt(v)
	if at.Entry() {
		d = f.Info.FunctionAt(v)
	}
	switch {
	case d == nil || d.DeclFile == "" || len(frames) == 0:
	case at.Entry():
		return at.String() + suffix + "@" + filepath.Base(d.DeclFile)
	case frames[0].File == d.DeclFile && frames[0].Line >= d.DeclLine:
		return fmt.Sprintf("%s:%d@%s", d.Name, frames[0].Line-d.DeclLine, filepath.Base(d.DeclFile))
	}
	return at.String() + suffix
}
