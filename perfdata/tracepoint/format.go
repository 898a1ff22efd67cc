// Package tracepoint reads and writes the kernel's descriptions of tracepoint
// data, the format files of tracefs, and finds the values in such data.
//
// No method changes a Format or a Field, so they may be shared between goroutines.
package tracepoint

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Format describes the data of one tracepoint.
type Format struct {
	System, Name string
	ID           uint64 // the config of its perf event
	// Fields includes the common_… fields that start every tracepoint.
	Fields []Field
	// Print is the text after "print fmt: ".
	Print string
}

// maxFields is far above the kernel's limit of 128 probe arguments (MAX_TRACE_ARGS).
const maxFields = 1024

// Parse parses the text of tracefs's events/SYSTEM/NAME/format.
func Parse(system, text string) (*Format, error) {
	f := &Format{System: system}
	text, printFmt, _ := strings.Cut(text, "\nprint fmt:")
	f.Print = strings.TrimSpace(printFmt)
	hasID := false
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		value = strings.TrimSpace(value)
		switch key {
		case "name":
			f.Name = value
		case "ID":
			id, err := strconv.ParseUint(value, 10, 64)
			f.ID, hasID = id, err == nil
		case "field", "field special":
			field, ok := parseField(value)
			if !ok || len(f.Fields) == maxFields {
				return nil, fmt.Errorf("tracepoint format %.64q: bad field %.80q", f.Name, value)
			}
			f.Fields = append(f.Fields, field)
		}
	}
	if f.Name == "" || !hasID {
		return nil, errors.New("tracepoint format lacks a name or an ID")
	}
	return f, nil
}

// parseField parses "char comm[16];	offset:8;	size:16;	signed:0;".
func parseField(line string) (f Field, ok bool) {
	decl, rest, _ := strings.Cut(line, ";")
	numbers := map[string]int{}
	for part := range strings.SplitSeq(rest, ";") {
		key, value, _ := strings.Cut(strings.TrimSpace(part), ":")
		if n, err := strconv.ParseUint(value, 10, 16); err == nil {
			numbers[key] = int(n)
		}
	}
	offset, hasOffset := numbers["offset"]
	size, hasSize := numbers["size"]
	f = Field{Offset: offset, Size: size, Signed: numbers["signed"] != 0}

	f.declare(strings.TrimSpace(decl))
	return f, hasOffset && hasSize && f.Name != "" && f.Type != ""
}

// declare sets what a C declaration says about the field.
func (f *Field) declare(whole string) {
	decl, bounds := whole, ""
	if open := strings.LastIndexByte(decl, '['); open >= 0 && strings.HasSuffix(decl, "]") {
		decl, bounds = decl[:open], decl[open:]
	}
	split := strings.LastIndexAny(decl, " \t*") + 1
	f.Type, f.Name = strings.TrimSpace(decl[:split]), decl[split:]
	if bounds != "" {
		f.Kind = Array
		if n, err := strconv.ParseUint(bounds[1:len(bounds)-1], 10, 16); err == nil {
			f.Len = int(n)
		}
	}
	for kind, prefix := range locPrefixes {
		if elem, found := strings.CutPrefix(f.Type, prefix); found && prefix != "" {
			f.Kind, f.Type = Kind(kind), strings.TrimSuffix(elem, "[]")
		}
	}
	if f.declaration() != whole {
		f.decl = whole
	}
}

var locPrefixes = [...]string{DataLoc: "__data_loc ", RelLoc: "__rel_loc "}

// Field returns the element of f.Fields with the given name, or nil. The search is linear, so keep
// the result rather than call it for each sample.
func (f *Format) Field(name string) *Field {
	for i := range f.Fields {
		if f.Fields[i].Name == name {
			return &f.Fields[i]
		}
	}
	return nil
}

// Renamed returns the format of a tracepoint with the same fields. perf's scripting finds a format
// by the first two bytes of the data, common_type, so a new id must fit in two bytes, and the
// caller must store it there too.
func (f *Format) Renamed(system, name string, id uint64) *Format {
	g := *f
	g.System, g.Name, g.ID = system, name, id
	return &g
}

// CommonFields returns the fields in the first 8 bytes of every tracepoint.
func CommonFields() []Field {
	return []Field{
		{Name: "common_type", Type: "unsigned short", Offset: 0, Size: 2},
		{Name: "common_flags", Type: "unsigned char", Offset: 2, Size: 1},
		{Name: "common_preempt_count", Type: "unsigned char", Offset: 3, Size: 1},
		{Name: "common_pid", Type: "int", Offset: 4, Size: 4, Signed: true},
	}
}

// Text returns the format as tracefs shows it.
func (f *Format) Text() string {
	b := fmt.Appendf(nil, "name: %s\nID: %d\nformat:\n", f.Name, f.ID)
	// libtraceevent takes the fields up to an empty line for the common ones.
	common := 0
	for common < len(f.Fields) && f.Fields[common].Common() {
		common++
	}
	for _, group := range [][]Field{f.Fields[:common], f.Fields[common:]} {
		for _, field := range group {
			b = field.appendText(b)
		}
		b = append(b, '\n')
	}
	printFmt := f.Print
	if printFmt == "" {
		printFmt = `""`
	}
	return string(fmt.Appendf(b, "print fmt: %s\n", printFmt))
}

func (f *Field) declaration() string {
	decl := f.Type + " " + f.Name
	switch {
	case f.Kind == DataLoc || f.Kind == RelLoc:
		decl = locPrefixes[f.Kind] + f.Type + "[] " + f.Name
	case f.Kind == Array && f.Len > 0:
		decl += "[" + strconv.Itoa(f.Len) + "]"
	case f.Kind == Array:
		decl += "[]"
	}
	return decl
}

func (f *Field) appendText(b []byte) []byte {
	decl := f.declaration()
	if f.decl != "" {
		var parsed Field
		if parsed.declare(f.decl); parsed.declaration() == decl { // not edited since
			decl = f.decl
		}
	}
	signed := 0
	if f.Signed {
		signed = 1
	}
	return fmt.Appendf(b, "\tfield:%s;\toffset:%d;\tsize:%d;\tsigned:%d;\n", decl, f.Offset, f.Size, signed)
}
