package capture

import (
	"encoding/binary"
	"reflect"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// goTypes is the table of a Go program's dynamic types.
type goTypes struct {
	*value.GoTypes
	messages map[string][]value.GoPart // by the types' names in the debug data
	plans    map[goPlanKey]*goPlan
}

// The runtime's description of a type, from internal/abi.Type.
const (
	goTypeBytes = 48
	goTypeFlags = 20
	goTypeKind  = 23
	goTypeName  = 40 // an offset from the symbol runtime.types

	goExtraStar = 1 << 1 // the name starts with a star that is not part of it
	goKindMask  = 1<<5 - 1
)

// goTypesOf returns the table, given any of the program's types.
func (o *object) goTypesOf(some *debuginfo.Type) *goTypes {
	if o.goTypes != nil {
		return o.goTypes
	}
	o.types.Go = &value.GoTypes{ByID: map[uint64]*value.GoType{}}
	o.goTypes = &goTypes{o.types.Go, map[string][]value.GoPart{}, map[goPlanKey]*goPlan{}}
	base, ok := o.file.Lookup("runtime.types")
	if !ok {
		return o.goTypes
	}
	constants, _ := o.file.Section(".rodata")
	seen := map[addr.Virt]bool{}
	for t, at := range some.GoRuntimeTypes() {
		if at < base.Addr { // Go 1.21 and later give an offset
			at += base.Addr
		}
		described, id, ok := o.readGoType(base.Addr, at)
		if !ok || seen[at] {
			continue
		}
		seen[at] = true
		if described.Message = goErrorNamed(t.Name).message(t, constants); described.Message != nil {
			o.goTypes.messages[t.Name] = described.Message
		}
		if _, taken := o.goTypes.ByID[id]; taken {
			described = nil // the two cannot be told apart
		}
		o.goTypes.ByID[id] = described
	}
	return o.goTypes
}

// readGoType reads the runtime's description of a type that an interface can hold.
func (o *object) readGoType(base, at addr.Virt) (t *value.GoType, id uint64, ok bool) {
	data := o.file.Bytes(at, goTypeBytes)
	if len(data) < goTypeBytes {
		return nil, 0, false
	}
	le := binary.LittleEndian
	kind, size := reflect.Kind(data[goTypeKind]&goKindMask), le.Uint64(data)
	t = &value.GoType{Name: o.readGoName(base + addr.Virt(le.Uint32(data[goTypeName:])))}
	if data[goTypeFlags]&goExtraStar != 0 {
		t.Name = strings.TrimPrefix(t.Name, "*")
	}
	switch {
	case kind == reflect.Bool:
		t.Form, t.Size = value.FormBool, 1
	case t.Name == "time.Duration" && kind == reflect.Int64:
		t.Form, t.Size = value.FormDuration, 8
	case kind >= reflect.Int && kind <= reflect.Int64:
		t.Form, t.Size = value.FormInt, int(size)
	case kind >= reflect.Uint && kind <= reflect.Uintptr:
		t.Form, t.Size = value.FormUint, int(size)
	case kind == reflect.Float32, kind == reflect.Float64:
		t.Form, t.Size = value.FormFloat, int(size)
	case kind == reflect.String:
		t.Form = value.FormString
	case kind == reflect.Pointer, kind == reflect.UnsafePointer, kind == reflect.Map, kind == reflect.Chan, kind == reflect.Func:
		t.Form = value.FormPointer
	case size == 0:
		t.Form = value.FormStruct
	}
	id = value.GoTypeID(uint64(at), le.Uint64(data[value.GoTypeHash:]))
	return t, id, t.Name != "" && kind != reflect.Invalid && kind != reflect.Interface
}

// readGoName reads a name of the runtime: a byte of flags, the length as a varint, and the text.
func (o *object) readGoName(at addr.Virt) string {
	const maxName = 256 // that of a struct type spells out all its members
	length, size := binary.Uvarint(o.file.Bytes(at+1, binary.MaxVarintLen32))
	if size <= 0 {
		return ""
	}
	name := string(o.file.Bytes(at+1+addr.Virt(size), min(length, maxName)))
	if length > maxName {
		name = strings.ToValidUTF8(name, "") + "…"
	}
	return name
}
