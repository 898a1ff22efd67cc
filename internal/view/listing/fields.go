package listing

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Fields is a set of the listing's columns. It is a flag's value.
type Fields uint

// The columns, named as in perf script's -F.
const (
	fieldComm Fields = 1 << iota
	fieldPID
	fieldTID
	fieldCPU
	fieldTime
	fieldPeriod
	fieldEvent
	fieldTrace
	fieldIP
	fieldSym
	fieldSymOff
	fieldDSO
	fieldSrcLine

	// DefaultFields are those of perf script.
	DefaultFields = (fieldSrcLine - 1) &^ fieldPID
)

// FieldNames returns the names that [Fields.Set] takes.
func FieldNames() []string {
	return []string{"comm", "pid", "tid", "cpu", "time", "period", "event", "trace", "ip", "sym", "symoff", "dso", "srcline"}
}

// Set takes a list of names that replaces the set, or of +NAME and -NAME, which change it.
func (f *Fields) Set(list string) error {
	relative := strings.IndexAny(list, "+-") == 0
	if !relative {
		*f = 0
	}
	for item := range strings.SplitSeq(list, ",") {
		name := strings.TrimLeft(item, "+-")
		i := slices.Index(FieldNames(), name)
		switch {
		case i < 0:
			return fmt.Errorf("no field %q; there are %s", name, strings.Join(FieldNames(), ", "))
		case relative != (name != item):
			return errors.New("give every field a + or -, or none")
		case item[0] == '-':
			*f &^= 1 << i
		default:
			*f |= 1 << i
		}
	}
	if !relative && f.has(fieldSym|fieldSymOff|fieldDSO|fieldSrcLine) && !f.has(fieldIP) {
		return errors.New("sym, symoff, dso and srcline describe an address, so add ip")
	}
	return nil
}

func (f *Fields) String() string {
	var list []string
	for i, name := range FieldNames() {
		if *f&(1<<i) != 0 {
			list = append(list, name)
		}
	}
	return strings.Join(list, ",")
}

// Type names the value in a command's help.
func (f *Fields) Type() string { return "LIST" }

// has reports whether f has any of the fields.
func (f Fields) has(fields Fields) bool { return f&fields != 0 }
