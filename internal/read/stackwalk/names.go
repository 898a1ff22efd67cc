package stackwalk

import (
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

// Symbol returns the symbol that holds l, without reading debug data.
func (l *Location) Symbol() Frame {
	if !l.named {
		l.symbol, l.named = l.findSymbol(), true
	}
	return l.symbol
}

// Frames returns the source-level frames at l, innermost first: those that were
// inlined, and then the symbol's own. The caller must not change them.
func (l *Location) Frames() []Frame {
	if l.frames == nil {
		l.frames = l.findFrames()
	}
	return l.frames
}

// PC returns an address in the instruction that l stands for: a return address
// stands for the call before it.
func (l *Location) PC() uint64 { return l.Addr - l.pcAdjustment() }

// pcAdjustment returns what to subtract from c's address to get into the instruction that c stands for.
// That is 1 for a return address, except for those of signal frames and fiber roots, which no call made.
func (c *code) pcAdjustment() uint64 {
	if !c.isReturn {
		return 0
	}
	if c.analyze(); c.kind == signalFrame || c.kind == fiberRoot {
		return 0
	}
	return 1
}

func (c *code) findSymbol() Frame {
	o := c.object
	if o == nil {
		return Frame{}
	}
	back := c.pcAdjustment()
	var name string
	var into uint64
	if v, ok := o.virt(c.offset - back); !ok {
		name, into = o.describedName(c.offset - back)
	} else if fn := o.file.FuncAt(v); fn != nil {
		name, into = fn.Symbol, uint64(v-fn.Entry())
		for _, cold := range fn.Ranges[1:] {
			if cold.Contains(v) {
				into = uint64(v - cold.Start)
				name += ".cold"
			}
		}
		if traced, at := o.describedName(c.offset - back); traced != "" && at == into && name == fn.Symbol {
			name = traced // of several aliases, the one that the events use
		}
	}
	if name == "" {
		return Frame{}
	}
	return Frame{Func: o.u.demangle(name), Symbol: name, Offset: into + back}
}

func (l *Location) findFrames() []Frame {
	symbol, o := l.Symbol(), l.object
	v, ok := o.virt(l.offset - l.pcAdjustment())
	if !ok {
		return []Frame{symbol}
	}
	var frames []Frame
	for _, f := range o.file.Frames(v) {
		if !f.Inlined {
			symbol.File, symbol.Line = f.File, f.Line
			break
		}
		frames = append(frames, Frame{
			Func: o.u.demangle(f.Name), Symbol: f.Name, Offset: symbol.Offset, File: f.File, Line: f.Line, Inlined: true,
		})
	}
	// Go's own table gives the line of the innermost inlined function, but not its name.
	if symbol.File == "" && frames == nil && o.file.IsGo() {
		symbol.File, symbol.Line = o.file.GoLine(v)
	}
	return append(frames, symbol)
}

func (u *Unwinder) demangle(symbol string) string {
	if u.opts.NoDemangle {
		return symbol
	}
	// A cold part is the same function to the reader; Frame.Symbol tells them apart.
	return names.Short(strings.TrimSuffix(symbol, ".cold"))
}
