package uprobe

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/inbox"
)

// kernelStack returns how kernel events sample the user stack. They mostly happen inside libc,
// which keeps no frame pointers, so they take a slice. On a whole machine they come too fast for that.
func kernelStack(o engine.Options, all bool) fetch.Stack {
	switch {
	case !o.AutoStack:
		return o.Stack
	case all:
		return fetch.Stack{Chain: true}
	}
	return fetch.Stack{Bytes: fetch.DefaultSlice}
}

// defineKernel finds the tracepoints and defines the kprobes that were asked for.
func (d *definer) defineKernel(wanted []selection.KernelEvent) ([]*perfEvent, error) {
	stack := kernelStack(d.env.Options, d.env.Target.All)
	var events []*perfEvent
	for _, w := range wanted {
		find := d.tracepoints
		if w.Kprobe != "" {
			find = d.kprobes
		}
		found, err := find(w)
		if err != nil {
			return nil, err
		}
		for _, e := range found {
			if slices.ContainsFunc(events, func(event *perfEvent) bool { return event.name == e.public }) {
				continue
			}
			event, err := d.newEvent(e.actual, e.public, stack)
			if err != nil {
				return nil, err
			}
			// These count nanoseconds, not hits, and would make a sample for each.
			event.attr.SampleFormat.Period = strings.HasPrefix(event.name, "sched:sched_stat_")
			// These also count in the task that is woken (perf_tp_event), and some kernels write no sample for that.
			event.countsMore = event.attr.SampleFormat.Period || strings.HasPrefix(event.name, "sched:sched_wak")
			if d.env.Inbox != nil && inbox.OfSyscalls(event.name) {
				event.attr.SampleFormat.UserRegisters = true
				event.attr.SampleRegistersUser |= 1 << perfdata.RegIP
			}
			events = append(events, event)
		}
	}
	return events, nil
}

// kernelEvent is an event under its name in tracefs and its name in the file.
type kernelEvent struct {
	actual tracefs.Event
	public string
}

func (d *definer) tracepoints(w selection.KernelEvent) ([]kernelEvent, error) {
	have, err := d.fs.Events()
	if err != nil {
		return nil, explainTracefs(err)
	}
	have = slices.DeleteFunc(have, tracefs.Private)
	group, name := names.Glob(w.Group), names.Glob(w.Name)
	var found []kernelEvent
	for _, e := range have {
		if group.Match(e.Group) && name.Match(e.Name) {
			found = append(found, kernelEvent{e, e.String()})
		}
	}
	if len(found) == 0 {
		var all []place.EventName
		for _, e := range have {
			all = append(all, place.EventName(e))
		}
		return nil, w.Explain(all)
	}
	d.warnOfStrings(found)
	return found, nil
}

// maxKprobes bounds a glob, because each kprobe is an event that takes long to close.
const maxKprobes = 500

func (d *definer) kprobes(w selection.KernelEvent) ([]kernelEvent, error) {
	list, err := d.fs.Kprobes()
	if err != nil {
		return nil, fmt.Errorf("-e %s: %w; use a tracepoint instead", names.Escape(w.Text), err)
	}
	_ = list.Close()
	functions, err := d.fs.KernelFunctions()
	if err != nil {
		functions = procfs.KernelFunctions()
	}
	slices.Sort(functions)
	functions = slices.Compact(functions)
	glob := names.Glob(w.Kprobe)
	matches := slices.DeleteFunc(slices.Clone(functions), func(f string) bool { return !glob.Match(f) })
	if len(matches) > maxKprobes {
		return nil, fmt.Errorf("%q matches %d kernel functions; narrow it to at most %d", w.Kprobe, len(matches), maxKprobes)
	}

	var found []kernelEvent
	var refused []error
	parts := oneStringEach(w.Fields)
	if len(parts) > 1 {
		d.env.Sink.Advise(fmt.Sprintf("-e %s: several strings could overflow the kernel's buffer, so each further one has an event of its own, "+
			"numbered from _1", names.Escape(w.Text)))
	}
	for _, function := range matches {
		for i, fields := range parts {
			probe := tracefs.Probe{Event: d.group.NewEvent(), Kernel: true, Place: function, Return: w.Return, Fields: fields}
			if err := d.group.Add(probe); err != nil {
				refused = append(refused, err)
				break
			}
			suffix := ""
			if w.Return {
				suffix = "__return"
			}
			if i > 0 {
				suffix += "_" + strconv.Itoa(i)
			}
			found = append(found, kernelEvent{probe.Event, "probe:" + names.Identifier(function, tracefs.MaxName-len(suffix)) + suffix})
		}
	}
	switch {
	case len(matches) == 0:
		return nil, fmt.Errorf("no kernel function matches %q%s", w.Kprobe, names.Suggest(w.Kprobe, slices.Values(functions)))
	case len(found) == 0:
		return nil, errors.Join(refused...)
	}
	for _, err := range refused {
		d.env.Sink.Advise(err.Error())
	}
	return found, nil
}

// oneStringEach splits a kprobe's fields, so that no sample exceeds the two pages of perf_trace_buf_alloc:
// a string can take one. Blocks would not do, since a kprobe leaves stale bytes where it cannot read.
func oneStringEach(fields []fetch.Field) [][]fetch.Field {
	parts := [][]fetch.Field{nil}
	hasString := false
	for _, f := range fields {
		if f.Arg.Type.Unbounded() && hasString {
			parts = append(parts, []fetch.Field{f})
			continue
		}
		parts[0], hasString = append(parts[0], f), hasString || f.Arg.Type.Unbounded()
	}
	return parts
}

// warnOfStrings tells of lasting uprobes that are about to be recorded with strings of the kernel's own type.
func (d *definer) warnOfStrings(events []kernelEvent) {
	uprobes, err := d.fs.Uprobes()
	if err != nil {
		return
	}
	defer func() { _ = uprobes.Close() }()
	list, _ := uprobes.List()
	for _, e := range events {
		if slices.ContainsFunc(list, func(p tracefs.Defined) bool { return p.Event == e.actual && p.Unbounded() }) {
			d.env.Sink.Advise(e.public + ": " + tracefs.UnboundedWarning)
		}
	}
}
