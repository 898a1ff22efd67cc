package value

import (
	"net/netip"
	"strconv"
	"syscall"
)

// GoPart is a part of an error's message: Text, and then the field at an offset from the interface's second word.
type GoPart struct {
	Text   string  `json:"t,omitempty"`
	Field  GoField `json:"f,omitempty"`
	Offset int     `json:"at,omitempty"`
	// Optional leaves out the whole part if its field is empty or nil.
	Optional bool `json:"opt,omitempty"`
	// Otherwise takes the place of Text if the part before was left out.
	Otherwise *string `json:"else,omitempty"`
}

// GoField is the way in which a field goes into a message. The empty one means that there is no field.
type GoField string

// The ways.
const (
	GoString  GoField = "string"
	GoQuoted  GoField = "quoted"  // a string, as %q prints it
	GoInt     GoField = "int"     // of 64 bits
	GoErrno   GoField = "errno"   // a syscall.Errno
	GoError   GoField = "error"   // another error
	GoErrors  GoField = "errors"  // a slice of errors, a line each
	GoAddress GoField = "address" // an interface whose dynamic type has a Message too
	// GoEndpoint is a net.TCPAddr or a net.UDPAddr: a slice with the IP address, the port, and a string with the zone.
	GoEndpoint GoField = "endpoint"
)

// goMessage composes a message. Its methods report whether they have added all of their part.
type goMessage struct {
	goMemory
	text  []byte
	parts int
}

func (g *goMessage) compose(t *GoType, data uint64, depth int) bool {
	const maxParts = 256 // errors in damaged memory may wrap themselves
	if t == nil || len(t.Message) == 0 || depth > maxDepth {
		return false
	}
	leftOut := false
	for _, p := range t.Message {
		at := data + uint64(p.Offset)
		if g.parts++; g.parts > maxParts {
			return false
		}
		if leftOut && p.Otherwise != nil {
			p.Text = *p.Otherwise
		}
		if leftOut = false; p.Optional {
			size, ok := g.word(at)
			if p.Field == GoString {
				size, ok = g.word(at + 8)
			}
			if !ok {
				return false
			}
			if leftOut = size == 0; leftOut {
				continue
			}
		}
		if g.text = append(g.text, p.Text...); !g.field(p.Field, at, depth) {
			return false
		}
	}
	return true
}

func (g *goMessage) field(f GoField, at uint64, depth int) bool {
	word, ok := g.word(at)
	switch {
	case f == "":
		return true
	case !ok:
		return false
	}
	switch f {
	case GoString, GoQuoted:
		return g.addString(g.goMemory.text(at), f == GoQuoted)
	case GoInt:
		g.text = strconv.AppendInt(g.text, int64(word), 10)
	case GoErrno:
		g.text = append(g.text, syscall.Errno(word).Error()...)
	case GoError, GoAddress:
		t, _ := g.dynamicType(word, false)
		data, ok := g.word(at + 8)
		return ok && g.compose(t, data, depth+1)
	case GoErrors:
		return g.addErrors(word, at+8, depth)
	case GoEndpoint:
		return g.addEndpoint(word, at)
	default:
		return false
	}
	return true
}

func (g *goMessage) addString(s Value, quote bool) bool {
	if s.kind != KindString {
		return false
	}
	if !quote {
		g.text = append(g.text, s.text...)
	} else if g.text = strconv.AppendQuote(g.text, s.text); s.Cut() {
		g.text = g.text[:len(g.text)-1]
	}
	return !s.Cut()
}

func (g *goMessage) addErrors(first, lengthAt uint64, depth int) bool {
	count, ok := g.word(lengthAt)
	for i := uint64(0); ok && i < count; i++ {
		if i > 0 {
			g.text = append(g.text, '\n')
		}
		ok = g.field(GoError, first+16*i, depth)
	}
	return ok
}

func (g *goMessage) addEndpoint(ipAt, at uint64) bool {
	length, _ := g.word(at + 8)
	port, _ := g.word(at + 24)
	zoneLength, ok := g.word(at + 40)
	if !ok || zoneLength != 0 || port > 0xffff {
		return false
	}
	if length == 0 {
		g.text = strconv.AppendUint(append(g.text, ':'), port, 10)
		return true
	}
	data := g.bytes(ipAt, length)
	ip, ok := netip.AddrFromSlice(data)
	if !ok || uint64(len(data)) != length {
		return false
	}
	g.text = netip.AddrPortFrom(ip.Unmap(), uint16(port)).AppendTo(g.text)
	return true
}
