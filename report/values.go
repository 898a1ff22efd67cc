package report

import (
	"cmp"
	"strings"

	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// valueSource tells how a sample's raw data becomes values: by a layout of the
// probe table, or else field by field as its format says.
type valueSource struct {
	layout *value.Layout
	types  *value.Types
	fields []*tracepoint.Field // for each fetch of layout; nil where the event lacks it
	// registers takes the place of fields at a fault.
	registers []string

	format *tracepoint.Format
}

// bind finds the site's fields in the event that it belongs to.
func (s *site) bind(src *source) {
	resolve := func(layout *value.Layout, names []string) valueSource {
		v := valueSource{layout: layout, types: &s.table.Types}
		for _, name := range names {
			v.fields = append(v.fields, src.event.Format.Field(name))
		}
		return v
	}
	s.source, s.values, s.results = src, resolve(s.Values, s.Fields), resolve(s.Results, s.ResultFields)
}

// Args returns the arguments of a call or the fields of an event. They are valid
// until the [Reader] moves on; see [Value.Clone].
func (e *Event) Args() []Value {
	if e.Type == TypeReturn {
		return nil
	}
	return e.decode()
}

// Results returns what a call returned, or nil where that is void or not known.
// A single value is named "ret". They are valid as long as those of [Event.Args].
func (e *Event) Results() []Value {
	if e.Type != TypeReturn {
		return nil
	}
	results := e.decode()
	if len(results) == 1 {
		results[0].Name = "ret"
	}
	return results
}

func (e *Event) decode() []Value {
	v, r := e.values, e.reader
	if v == nil {
		return nil
	}
	raw := r.rec.Sample.Raw
	r.values = r.values[:0]
	switch {
	case v.format != nil:
		for i := range v.format.Fields {
			if f := &v.format.Fields[i]; !f.Common() && !strings.HasPrefix(f.Name, "__probe_") {
				r.values = append(r.values, fieldValue(v.format, f, raw))
			}
		}
	case v.layout != nil:
		r.fetched = r.fetched[:0]
		for _, f := range v.fields {
			r.fetched = append(r.fetched, fetchedBytes(r.rec.Event.Format, f, raw))
		}
		for _, name := range v.registers {
			r.fetched = append(r.fetched, registerBytes(name, &r.rec.Sample.Regs))
		}
		r.values = v.layout.Decode(r.values, v.types, r.fetched, e.process.space)
	}
	if len(r.values) == 0 {
		return nil
	}
	return r.values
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
func fieldValue(format *tracepoint.Format, f *tracepoint.Field, raw []byte) Value {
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
	items := make([]Value, 0, len(data)/item.Size)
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

func number(format *tracepoint.Format, f *tracepoint.Field, name string, n int64) Value {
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
