package debuginfo

import (
	"iter"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// GoRuntimeTypes yields the types of the Go program that t is one of, each with the place of the runtime's
// description of it: an address, or an offset from the first. Go's linker puts all types in one unit.
func (t *Type) GoRuntimeTypes() iter.Seq2[*Type, addr.Virt] {
	return func(yield func(*Type, addr.Virt) bool) {
		if !t.entry.OK() {
			return
		}
		for d := range t.entry.Unit().Root().Children() {
			if at, _ := d.Attr(attrGoRuntimeType).Addr(); at != 0 && !yield(t.info.typeAt(d, LangGo), addr.Virt(at)) {
				return
			}
		}
	}
}
