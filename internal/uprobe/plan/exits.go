package plan

import (
	"errors"
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// loopSites returns the jumps back to Insts[head], each of which runs the entry site again.
func loopSites(b *flow.Body, head int) ([]Site, error) {
	if !b.Insts[head].Targeted {
		return nil, nil
	}
	var sites []Site
	for i := range b.Insts {
		if in := &b.Insts[i]; in.Jumps() && in.Target(in.Addr) == b.Insts[head].Addr {
			site, err := jumpSite(b, in, probetab.ExitLoop, probetab.ExitCondLoop)
			if err != nil {
				return nil, fmt.Errorf("a loop starts at its first instruction, and %w", err)
			}
			sites = append(sites, site)
		}
	}
	return sites, nil
}

// Exits plans a site for every way out of a function whose entry has none.
func (p *Planner) Exits(fn *objfile.Func) ([]Site, error) {
	b, err := p.code.Body(fn)
	if err != nil {
		return nil, err
	}
	return p.exitSites(b)
}

// exitSites returns a site for every way out of the function, or says why one has none.
func (p *Planner) exitSites(b *flow.Body) ([]Site, error) {
	if b.Doubt != "" {
		return nil, errors.New(b.Doubt)
	}
	var sites []Site
	for i := range b.Insts {
		in := &b.Insts[i]
		var site Site
		var err error
		switch in.Role {
		case flow.Returns:
			site, err = plainSite(b, in, probetab.ExitRet)
		case flow.Leaves, flow.MayLeave:
			site, err = tailSite(b, in)
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		if in.Calls() && p.Shadow != ShadowOff { // a retpoline that is expanded in line
			return nil, fmt.Errorf("it leaves by a call at %#x, where a probe would crash a program with shadow stacks", in.Addr)
		}
		if !p.claim(b, in) {
			return nil, fmt.Errorf("it shares its exit at %#x with another function", in.Addr)
		}
		sites = append(sites, site)
	}
	return sites, nil
}

// claim reports whether in is this function's alone.
func (p *Planner) claim(b *flow.Body, in *flow.Inst) bool {
	if b.Func.Contains(in.Addr) {
		return p.file.FuncAt(in.Addr) == b.Func
	}
	if p.outsideSites[in.Addr] == nil {
		p.outsideSites[in.Addr] = b.Func
	}
	return p.outsideSites[in.Addr] == b.Func
}

func plainSite(b *flow.Body, in *flow.Inst, exit probetab.Exit) (Site, error) {
	return Site{Addr: in.Addr, Stepped: !emulated(&in.Inst), Exit: exit}, probeable(b, in)
}

func jumpSite(b *flow.Body, in *flow.Inst, always, sometimes probetab.Exit) (Site, error) {
	site, err := plainSite(b, in, always)
	switch in.Flow {
	case x86.CondJump:
		flags := fetch.Register(x86.Flags)
		site.Exit, site.Cond, site.Aux = sometimes, in.Cond(), &flags
	case x86.OtherJump:
		err = fmt.Errorf("the flags do not show whether the jump at %#x (%s) is taken", in.Addr, b.Text(in))
	}
	return site, err
}

// tailSite returns the site of a tail jump. It fetches an unknown target where it can, even if the
// jump seems sure to leave the function.
func tailSite(b *flow.Body, in *flow.Inst) (Site, error) {
	if in.Callee == nil {
		if site, err := indirectSite(b, in); err == nil && site.Aux != nil || in.Role == flow.MayLeave {
			return site, err
		}
	}
	return jumpSite(b, in, probetab.ExitTail, probetab.ExitCondTail)
}

func indirectSite(b *flow.Body, in *flow.Inst) (Site, error) {
	site, err := plainSite(b, in, probetab.ExitIndirect)
	var target fetch.Arg
	if slot, fixed := in.Fixed(in.Addr); in.Via != x86.NoReg {
		target = fetch.Register(in.Via)
	} else if fixed {
		target = fetch.Memory(x86.IP, int64(slot-in.Addr))
	} else if in.Based(in.Base) {
		target = fetch.Memory(in.Base, int64(in.Disp))
	} else {
		return site, err // a fetch cannot add an index
	}
	site.Aux = &target
	return site, err
}
