package capture

import (
	"encoding/binary"
	"fmt"
	"strconv"
)

// This file makes the key by which functions share a Capture: see fitVariables.

// appendKey appends bytes that are the same only for equal variables. It spells out the fields, since
// it runs for every function that is traced. TestKeysCoverEveryField fails if it lacks one.
func (v variable) appendKey(key []byte) []byte {
	key = appendNumbers(fmt.Appendf(key, "%q%p ", v.name, v.typ), int64(len(v.storage)))
	for _, p := range v.storage {
		key = appendNumbers(key, p.start, p.size, p.skip)
		key = p.at.appendKey(appendFlags(key, p.memory, p.flag))
	}
	return key
}

func (e expr) appendKey(key []byte) []byte {
	key = appendFlags(key, e.absolute, e.vector, e.upper, e.entry, e.hidden)
	key = appendNumbers(key, int64(e.reg), e.offset, int64(len(e.derefs)), int64(len(e.untrusted)))
	key = appendNumbers(key, e.derefs...)
	for _, pointer := range e.untrusted {
		key = pointer.appendKey(key)
	}
	return key
}

func appendNumbers(key []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		key = binary.AppendVarint(key, n)
	}
	return key
}

func appendFlags(key []byte, flags ...bool) []byte {
	for _, set := range flags {
		key = strconv.AppendBool(key, set)
	}
	return key
}
