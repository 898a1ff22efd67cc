package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

// peerProbes are the probes that perf records. They are what "perf probe f" and
// "perf probe f%return $retval" define, and perf is not charged for defining them.
type peerProbes struct {
	fs      *tracefs.FS
	uprobes *tracefs.Definitions
	group   string
	defined []tracefs.Event
}

func newPeerProbes() *peerProbes { return &peerProbes{group: fmt.Sprintf("bench%d", os.Getpid())} }

// open is left until the first probe, so that the sections of the patch engine do not touch tracefs.
func (p *peerProbes) open() (err error) {
	if p.fs == nil {
		p.fs, err = tracefs.Open()
	}
	if err == nil && p.uprobes == nil {
		p.uprobes, err = p.fs.Uprobes()
	}
	return err
}

// probe replaces the peer's probes by an entry and a return for each function.
func (b *bench) probe(path string, symbols ...string) {
	if b.err == nil {
		b.fail(b.peer.set(path, symbols))
	}
}

func (p *peerProbes) set(path string, symbols []string) error {
	if err := p.open(); err != nil {
		return err
	}
	p.clear()
	f, err := objfile.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	for i, name := range symbols {
		symbol, found := f.Lookup(name)
		offset, inFile := f.Offset(symbol.Addr)
		if !found || !inFile {
			return fmt.Errorf("%s has no %s", path, name)
		}
		entry := tracefs.Probe{Event: tracefs.Event{Group: p.group, Name: fmt.Sprintf("f%d", i)}, Place: tracefs.Through(f.OSFile()), Offset: offset}
		exit := entry
		exit.Event.Name += "__return"
		exit.Return, exit.Fields = true, []fetch.Field{{Name: "arg1", Arg: fetch.Register(x86.AX)}}
		p.defined = append(p.defined, entry.Event, exit.Event)
		if err := errors.Join(p.uprobes.Add(entry), p.uprobes.Add(exit)); err != nil {
			return err
		}
	}
	return nil
}

func (p *peerProbes) clear() {
	for _, e := range p.defined {
		_ = p.uprobes.Remove(e)
	}
	p.defined = nil
}

func (p *peerProbes) close() {
	p.clear()
	if p.uprobes != nil {
		_ = p.uprobes.Close()
	}
	if p.fs != nil {
		_ = p.fs.Close()
	}
}
