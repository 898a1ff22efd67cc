package capture

import (
	"github.com/gouprobe/gouprobe/internal/choose/prototype"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file plans the arguments that follow a format of printf.

// Bounds on what is fetched for a format's arguments, of which nothing is known until the format is read.
const (
	formatLen     = 256
	printfWords   = 16 // on the stack
	printfStrings = 8  // the first integer arguments, any of which may be a string
)

func (c *prototypeCall) printfArgs() value.Node {
	n := value.Node{Name: "args", Form: value.FormPrintf, Nodes: make([]value.Node, 4), Size: int(c.rest.stack / 8)}
	stringLen, texts := c.stringLen, printfStrings/2
	if c.nested {
		c.stringLen, texts = max(stringLen, formatLen), printfStrings
	}
	c.guards = nil
	format, ok := c.contents(value.FormCString, c.guard(c.params[c.f.Format-1], 8), 0)
	if c.stringLen = stringLen; !ok || c.rest.lost {
		return value.Node{Name: n.Name}
	}
	n.Nodes[0] = c.guarded(format)
	word := func(st storage) value.Node {
		c.guards = nil
		st = c.guard(st, 8)
		if texts--; texts >= 0 {
			if text, ok := c.contents(value.FormCString, st, 0); ok {
				return c.guarded(text)
			}
		}
		return c.guarded(c.scalar("", value.FormHex, st, 0, 64))
	}
	rest, integer := c.rest, &prototype.Type{Kind: prototype.Int, Size: 8, Align: 8}
	for len(rest.ints) > 0 {
		n.Nodes[1].Nodes = append(n.Nodes[1].Nodes, word(rest.place(integer)))
	}
	for rest.vectors > 0 {
		st := rest.place(&prototype.Type{Kind: prototype.Float, Size: 8, Align: 8})
		n.Nodes[2].Nodes = append(n.Nodes[2].Nodes, c.scalar("", value.FormHex, st, 0, 64))
	}
	for range printfWords {
		n.Nodes[3].Nodes = append(n.Nodes[3].Nodes, word(rest.place(integer)))
	}
	return n
}
