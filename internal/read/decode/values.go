package decode

import (
	"cmp"
	"strings"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// valueSource tells how a sample's raw data becomes values: by a layout of the
// probe table, or else field by field as its format says.
type valueSource struct {
	format *tracepoint.Format

	layout *value.Layout
	types  *value.Types
	fields []*tracepoint.Field // for each fetch of layout; nil where the event lacks it
	spans  []probetab.Span     // in place of fields, for the data of the patch engine's hits
	// integers is a faster way than layout and spans, or nil.
	integers *value.Integers
	// registers takes the place of fields at a fault, and holds the fetches themselves.
	registers [][]byte
	// given takes the place of all that, for values that no layout describes.
	given []value.Value
	// decode does too, for values that follow from the data in a way of their own.
	decode func(dst []value.Value, raw []byte) []value.Value
}

// withIntegers sets v.integers, once the layout and the spans are complete, and returns v.
func (v *valueSource) withIntegers() *valueSource {
	v.integers = v.layout.Integers(func(fetch int) (offset, size int) {
		if fetch >= len(v.spans) {
			return 0, 0
		}
		return v.spans[fetch].Offset, v.spans[fetch].Size
	})
	return v
}

// appendFetched appends the bytes of each fetch of the layout.
func (v *valueSource) appendFetched(dst [][]byte, raw []byte) [][]byte {
	for _, f := range v.fields {
		dst = append(dst, fetchedBytes(v.format, f, raw))
	}
	for _, s := range v.spans {
		var fetched []byte
		if s.Size > 0 && s.Size <= len(raw)-s.Offset {
			fetched = raw[s.Offset : s.Offset+s.Size]
		}
		dst = append(dst, fetched)
	}
	return append(dst, v.registers...)
}

// appendFields appends a value for each field that is not the kernel's own.
func appendFields(dst []value.Value, format *tracepoint.Format, raw []byte) []value.Value {
	for i := range format.Fields {
		if f := &format.Fields[i]; !f.Common() && !strings.HasPrefix(f.Name, "__probe_") {
			dst = append(dst, fieldValue(format, f, raw))
		}
	}
	return dst
}

func fetchedBytes(format *tracepoint.Format, f *tracepoint.Field, raw []byte) []byte {
	if f == nil {
		return nil
	}
	read := f.Bytes
	if f.Kind == tracepoint.DataLoc && f.IsString() && !cutByKernel(format, f, raw) {
		read = f.Text
	}
	if b, ok := read(raw); ok {
		return b
	}
	return nil
}

// cutByKernel reports whether a probe's string has filled all its room, and so may go on. A kprobe has a
// page for each string (fetch_store_strlen), and a uprobe one for all its fields (prepare_uprobe_buffer).
func cutByKernel(format *tracepoint.Format, f *tracepoint.Field, raw []byte) bool {
	const page = 4096
	location, _ := f.Uint(raw)
	start, size := int(location&0xffff), int(location>>16)
	if f.Kind != tracepoint.DataLoc || size == 0 || start+size < page {
		return false
	}
	last := cmp.Or(format.Field("__probe_ret_ip"), format.Field("__probe_ip")) // of the kernel's own fields
	return last != nil && (size >= page || start+size == last.Offset+last.Size+page)
}

// fieldValue decodes a field of a tracepoint or of one of perf's probes.
func fieldValue(format *tracepoint.Format, f *tracepoint.Field, raw []byte) value.Value {
	if f.IsString() {
		text, ok := f.Text(raw)
		switch {
		case !ok:
			return value.Unknown(f.Name)
		case cutByKernel(format, f, raw):
			return value.CutString(f.Name, text)
		}
		return value.String(f.Name, string(text))
	}
	if f.Kind == tracepoint.Scalar {
		if n, ok := f.Int(raw); ok {
			return number(format, f, f.Name, n)
		}
	}
	data, ok := f.Bytes(raw)
	if !ok {
		return value.Unknown(f.Name)
	}
	item := tracepoint.Field{Name: f.Name, Type: f.Type, Size: itemSize(f), Signed: f.Signed}
	items := make([]value.Value, 0, len(data)/item.Size)
	for ; item.Offset+item.Size <= len(data); item.Offset += item.Size {
		n, _ := item.Int(data)
		items = append(items, number(format, &item, "", n))
	}
	return value.List(f.Name, items)
}

// itemSize returns the size of an array's elements, or 1 if the format does not tell.
func itemSize(f *tracepoint.Field) int {
	if f.Kind == tracepoint.Array && f.Len > 0 {
		if size := f.Size / f.Len; size == 2 || size == 4 || size == 8 {
			return size
		}
		return 1
	}
	switch name := f.Type; {
	case f.Kind == tracepoint.Scalar:
	case strings.HasSuffix(name, "64"), strings.HasSuffix(name, "long"):
		return 8
	case strings.HasSuffix(name, "32"), strings.HasSuffix(name, "int"):
		return 4
	case strings.HasSuffix(name, "16"), strings.HasSuffix(name, "short"):
		return 2
	}
	return 1
}

func number(format *tracepoint.Format, f *tracepoint.Field, name string, n int64) value.Value {
	switch {
	case strings.Contains(f.Type, "*"):
		return value.Pointer(name, uint64(n), "")
	case f.Type == "bool":
		return value.Bool(name, n != 0)
	case f.Signed:
		return value.Int(name, n)
	case strings.Contains(format.Print, " "+f.Name+"=0x%"):
		return value.Hex(name, uint64(n))
	}
	return value.Uint(name, uint64(n))
}
