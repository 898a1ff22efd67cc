package dw

import "debug/dwarf"

type form uint16

// DW_FORM_*.
const (
	formAddr          form = 0x01
	formBlock2        form = 0x03
	formBlock4        form = 0x04
	formData2         form = 0x05
	formData4         form = 0x06
	formData8         form = 0x07
	formString        form = 0x08
	formBlock         form = 0x09
	formBlock1        form = 0x0a
	formData1         form = 0x0b
	formFlag          form = 0x0c
	formSdata         form = 0x0d
	formStrp          form = 0x0e
	formUdata         form = 0x0f
	formRefAddr       form = 0x10
	formRef1          form = 0x11
	formRef2          form = 0x12
	formRef4          form = 0x13
	formRef8          form = 0x14
	formRefUdata      form = 0x15
	formIndirect      form = 0x16
	formSecOffset     form = 0x17
	formExprloc       form = 0x18
	formFlagPresent   form = 0x19
	formStrx          form = 0x1a
	formAddrx         form = 0x1b
	formRefSup4       form = 0x1c
	formStrpSup       form = 0x1d
	formData16        form = 0x1e
	formLineStrp      form = 0x1f
	formRefSig8       form = 0x20
	formImplicitConst form = 0x21
	formLoclistx      form = 0x22
	formRnglistx      form = 0x23
	formRefSup8       form = 0x24
	formStrx1         form = 0x25
	formStrx2         form = 0x26
	formStrx3         form = 0x27
	formStrx4         form = 0x28
	formAddrx1        form = 0x29
	formAddrx2        form = 0x2a
	formAddrx3        form = 0x2b
	formAddrx4        form = 0x2c
	formGNUAddrIndex  form = 0x1f01
	formGNUStrIndex   form = 0x1f02
	formGNURefAlt     form = 0x1f20
	formGNUStrpAlt    form = 0x1f21
)

// The attributes of split DWARF before version 5.
const (
	attrGNUDwoName    dwarf.Attr = 0x2130
	attrGNUDwoID      dwarf.Attr = 0x2131
	attrGNURangesBase dwarf.Attr = 0x2132
	attrGNUAddrBase   dwarf.Attr = 0x2133
)

// addressSize is the only one on x86-64; units with another are ignored.
const addressSize = 8

// maxString cuts names, so that a damaged string section cannot make each of them huge.
const maxString = 64 << 10

// format is what the size of a form depends on.
type format struct {
	version    int
	offsetSize int
}

// size returns the bytes that a form takes, or -1 if that varies.
func (f format) size(fm form) int {
	switch fm {
	case formFlagPresent, formImplicitConst:
		return 0
	case formData1, formFlag, formRef1, formStrx1, formAddrx1:
		return 1
	case formData2, formRef2, formStrx2, formAddrx2:
		return 2
	case formStrx3, formAddrx3:
		return 3
	case formData4, formRef4, formRefSup4, formStrx4, formAddrx4:
		return 4
	case formAddr, formData8, formRef8, formRefSig8, formRefSup8:
		return 8
	case formRefAddr:
		if f.version == 2 {
			return addressSize
		}
		return f.offsetSize
	case formStrp, formSecOffset, formStrpSup, formLineStrp, formGNURefAlt, formGNUStrpAlt:
		return f.offsetSize
	}
	return -1
}

// Value is the value of an attribute. The zero Value is an absent one.
type Value struct {
	unit *Unit
	form form
	num  uint64
	data []byte
}

// read decodes one value. An unknown form fails b, since nothing after it can be found.
func (f format) read(b *Buf, fm form) Value {
	if fm == formIndirect {
		fm = form(b.ULEB())
	}
	v := Value{form: fm}
	switch fm {
	case formFlagPresent:
		v.num = 1
	case formString:
		v.data = b.cstring()
	case formBlock1:
		v.data = b.Bytes(b.Uint(1))
	case formBlock2:
		v.data = b.Bytes(b.Uint(2))
	case formBlock4:
		v.data = b.Bytes(b.Uint(4))
	case formBlock, formExprloc:
		v.data = b.Bytes(b.ULEB())
	case formData16:
		v.data = b.Bytes(16)
	case formSdata:
		v.num = uint64(b.SLEB())
	case formUdata, formRefUdata, formStrx, formAddrx, formLoclistx, formRnglistx, formGNUAddrIndex, formGNUStrIndex:
		v.num = b.ULEB()
	default:
		if n := f.size(fm); n >= 0 {
			v.num = b.Uint(n)
		} else {
			b.fail()
		}
	}
	if b.bad {
		return Value{}
	}
	return v
}

// OK reports whether the attribute is present.
func (v Value) OK() bool { return v.form != 0 }

// Unit returns the unit that holds the attribute.
func (v Value) Unit() *Unit { return v.unit }

// Flag reports whether a flag is present and set.
func (v Value) Flag() bool { return v.num != 0 }

// Const returns a constant. Those of fixed size are extended with zeros.
func (v Value) Const() (int64, bool) {
	switch v.form {
	case formData1, formData2, formData4, formData8, formSdata, formUdata, formImplicitConst:
		return int64(v.num), true
	}
	return 0, false
}

// SignExtended is like Int for a constant that is known to be signed.
func (v Value) SignExtended() int64 {
	switch v.form {
	case formData1:
		return int64(int8(v.num))
	case formData2:
		return int64(int16(v.num))
	case formData4:
		return int64(int32(v.num))
	}
	return v.Int()
}

// Int returns a constant, or else 0.
func (v Value) Int() int64 {
	n, _ := v.Const()
	return n
}

// Block returns a block or an expression. It points into the section.
func (v Value) Block() ([]byte, bool) {
	switch v.form {
	case formBlock1, formBlock2, formBlock4, formBlock, formExprloc, formData16:
		return v.data, true
	}
	return nil, false
}

// Addr returns an address.
func (v Value) Addr() (uint64, bool) {
	switch v.form {
	case formAddr:
		return v.num, true
	case formAddrx, formAddrx1, formAddrx2, formAddrx3, formAddrx4, formGNUAddrIndex:
		return v.unit.Address(v.num)
	}
	return 0, false
}

// Text returns a string, or else "".
func (v Value) Text() string {
	switch v.form {
	case formString:
		return string(v.data[:min(len(v.data), maxString)])
	case formStrp:
		return v.unit.file.text(secStr, v.num)
	case formLineStrp:
		return v.unit.file.text(secLineStr, v.num)
	case formStrpSup, formGNUStrpAlt:
		if alt := v.unit.file.Alt(); alt != nil {
			return alt.text(secStr, v.num)
		}
	case formStrx, formStrx1, formStrx2, formStrx3, formStrx4, formGNUStrIndex:
		u := v.unit
		if off, ok := element(u.file.section(secStrOffsets), u.bases().strOffsets, v.num, u.offsetSize); ok {
			return u.file.text(secStr, off)
		}
	}
	return ""
}

// Ref returns the entry that a reference names, or else the zero DIE.
func (v Value) Ref() DIE {
	switch v.form {
	case formRef1, formRef2, formRef4, formRef8, formRefUdata:
		return v.unit.at(v.num)
	case formRefAddr:
		return v.unit.file.entryAt(v.num)
	case formRefSup4, formRefSup8, formGNURefAlt:
		if alt := v.unit.file.Alt(); alt != nil {
			return alt.entryAt(v.num)
		}
	case formRefSig8:
		return v.unit.file.typeEntry(v.num)
	}
	return DIE{}
}

// isList reports whether a location attribute of this form names a list.
func (f format) isList(fm form) bool {
	return fm == formSecOffset || fm == formLoclistx || f.version < 4 && (fm == formData4 || fm == formData8)
}
