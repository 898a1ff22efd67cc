package debuginfo

import (
	"debug/dwarf"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// Members returns the base classes and data members of a Struct or Union, as DWARF lists them.
// The slice is shared: do not change it.
func (t *Type) Members() []Member {
	t = t.Strip()
	if known := t.members.Load(); known != nil {
		return *known
	}
	var members []Member
	for _, d := range childrenTagged(t.entry, dwarf.TagMember, dwarf.TagInheritance) {
		if static := d.Attr(dwarf.AttrDeclaration).Flag() || d.Attr(dwarf.AttrExternal).Flag(); !static {
			members = append(members, t.readMember(d))
		}
	}
	t.markUnorderedMembers(members)
	t.members.Store(&members)
	return members
}

func (t *Type) readMember(d dw.DIE) Member {
	m := Member{
		Name:       nameOf(d),
		Type:       t.info.typeAt(d.Attr(dwarf.AttrType).Ref(), t.Language),
		Offset:     memberOffset(d),
		BitSize:    max(d.Attr(dwarf.AttrBitSize).Int(), 0),
		align:      d.Attr(dwarf.AttrAlignment).Int(),
		virtual:    d.Attr(dwarf.AttrVirtuality).Int() != 0,
		Artificial: d.Attr(dwarf.AttrArtificial).Flag(),
		Opaque:     !understood(d, dwarf.AttrBitSize, dwarf.AttrBitOffset, dwarf.AttrDataBitOffset),
	}
	if m.Offset < 0 {
		return m
	}
	m.BitOffset = 8*m.Offset + d.Attr(dwarf.AttrDataBitOffset).Int()
	if fromTop, ok := d.Attr(dwarf.AttrBitOffset).Const(); ok {
		// The old style counts down from the top bit of a storage unit.
		unit, ok := d.Attr(dwarf.AttrByteSize).Const()
		if !ok {
			unit = m.Type.Size()
		}
		m.BitOffset += 8*unit - fromTop - m.BitSize
	}
	m.Offset = max(m.BitOffset>>3, -1)
	return m
}

// memberOffset returns DW_AT_data_member_location, or -1 if that is not a constant.
func memberOffset(d dw.DIE) int64 {
	attr := d.Attr(dwarf.AttrDataMemberLoc)
	if n, ok := attr.Const(); ok || !attr.OK() {
		return product(n, 1)
	}
	expr, _ := attr.Block()
	b := dw.NewBuf(expr, 0)
	if op, n := b.Byte(), b.ULEB(); op == opPlusUconst && b.Len() == 0 && !b.Bad() {
		return product(int64(n), 1)
	}
	return -1
}
