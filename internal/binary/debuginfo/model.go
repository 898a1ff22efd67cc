package debuginfo

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// Frame is one source-level frame at an address.
type Frame struct {
	Name    string // the linkage name if there is one, else qualified by namespaces and classes
	File    string // empty if unknown
	Line    int    // 0 if unknown
	Inlined bool   // inlined into the next frame
}

// Language is the family of source languages that a unit was written in.
type Language uint8

// The languages.
const (
	LangOther Language = iota
	LangC
	LangCPlusPlus
	LangRust
	LangGo
	LangAssembly
)

// Calling conventions of functions (DW_CC_*). Values from 0x40 up are vendors' own, such as ms_abi.
const (
	CCNormal = 1
	CCNoCall = 3 // the compiler changed the signature, so the ABI does not locate the parameters
)

// Function is an out-of-line function, or one inlined copy of a function, with
// what its abstract origin and its declaration say merged in. It is shared: do not change it.
type Function struct {
	Name        string // qualified by namespaces and classes
	LinkageName string // empty for C
	Language    Language
	Producer    string // the compiler and, from gcc, its flags
	DeclFile    string
	DeclLine    int
	Entry       addr.Virt

	Inlined    bool // an inlined copy; it has no prologue and follows no ABI
	Prototyped bool // false only for C functions in the old style, whose arguments are promoted
	Variadic   bool
	Method     bool // declared in a class
	// HasOrigin marks an instance of an abstract function. It is set for every clone that gcc makes
	// (.isra, .constprop, .part). It is also set for the plain copy of a function that was inlined
	// elsewhere, and for C++ constructors. DWARF does not tell these apart: only the symbol's
	// suffix proves a clone.
	HasOrigin bool
	// Described is false where the unit has no types at all (-g1, -gline-tables-only, assembly),
	// so that empty Params and a void Result mean nothing.
	Described  bool
	Convention int // CCNormal unless DWARF says otherwise

	Params []*Variable // in declared order, packs expanded; Go's results come last
	Result *Type       // of kind Void if there is none, and always in Go

	scope *scope
}

// Variable is a parameter, a local variable or a global.
type Variable struct {
	Name       string // empty for an unnamed parameter
	Type       *Type
	Param      bool
	Artificial bool // made by the compiler: this, __in_chrg, __vtt_parm
	Result     bool // a result parameter of a Go function
	Absent     bool // declared, but this instance of the function does not list it

	entry dw.DIE
	scope *scope // nil for a global
}

// Location says where a variable is at one address.
type Location struct {
	// Pieces are the variable's parts from its lowest byte up. There is at least one.
	Pieces []Piece
	// List is set if the location came from a location list, and so is exact for this address. Otherwise
	// one location covers the whole scope, and a stack slot holds the value only after the prologue.
	List bool
}

// PieceKind says how a piece holds its value.
type PieceKind uint8

// The kinds of piece.
const (
	Unavailable PieceKind = iota // optimised out, or an expression that no probe can follow
	InRegister                   // in the low bytes of Reg
	InMemory                     // in memory, at the piece's number
	Computed                     // the value is the piece's number
	Constant                     // the value is Bytes
	Sliced                       // the value's low Bits bits are those of the piece's number from bit Shift; no others are known
)

// Base is where the number of a piece starts.
type Base uint8

// The bases.
const (
	BaseRegister Base = iota // the value of Reg
	BaseCFA                  // the canonical frame address: rsp+8 at the function's first instruction
	BaseStatic               // the load bias, so that the first offset added is a link-time address
	BaseEntry                // the value that Reg had when the out-of-line function was entered
)

// Piece is a part of a variable. The number of an InMemory, Computed or Sliced piece is
//
//	n := Base
//	for _, d := range Derefs { n = the 8 bytes at n+d }
//	n += Offset
//
// The frame base is already folded in.
type Piece struct {
	Kind        PieceKind
	Size        int64 // in bytes; 0 means the whole variable
	Base        Base
	Reg         int // DWARF's number: 0 to 15 as x86.Reg, 17 to 32 for xmm0 to xmm15
	Derefs      []int64
	Offset      int64
	Bytes       []byte // little-endian; a number is extended to at least 8 bytes
	Shift, Bits int64  // for Sliced
}

// LineStart is an address at which a source line starts.
type LineStart struct {
	Addr addr.Virt
	File string
	Line int

	owner *scope
}

// InlinedCopy is one inlined copy of a function.
type InlinedCopy struct {
	Name        string // qualified
	LinkageName string
	Entry       addr.Virt
	DeclFile    string

	scope *scope
}

// Kind is the sort of a type.
type Kind uint8

// The kinds of type.
const (
	Unknown Kind = iota // damaged, or of a sort that is not modelled
	Void
	Basic // see Type.Encoding
	Enum
	Pointer // also decltype(nullptr)
	Reference
	RvalueReference
	MemberPointer // 8 bytes, or 16 if Elem is a function
	Array         // one dimension; int[2][3] is an array of arrays
	Struct        // also a class
	Union
	Func
	Typedef
	Const
	Volatile
	Restrict
	Atomic
)

// Encoding is how a basic type's bits are read (DW_ATE_*).
type Encoding uint8

// The encodings.
const (
	EncAddress      Encoding = 0x01
	EncBoolean      Encoding = 0x02
	EncComplexFloat Encoding = 0x03
	EncFloat        Encoding = 0x04
	EncSigned       Encoding = 0x05
	EncSignedChar   Encoding = 0x06
	EncUnsigned     Encoding = 0x07
	EncUnsignedChar Encoding = 0x08
	EncDecimalFloat Encoding = 0x0f
	EncUTF          Encoding = 0x10
)

// Member is a data member or a base class. Static members are left out.
type Member struct {
	Name       string // empty for a base class and an anonymous struct or union
	Type       *Type
	Offset     int64 // in bytes, for a bit-field BitOffset/8; -1 if not fixed, as for a virtual base
	BitOffset  int64 // of a bit-field's lowest bit, from the start of the struct
	BitSize    int64 // 0 unless a bit-field
	Artificial bool  // the pointer to the virtual table
	Opaque     bool  // as in Type

	align   int64 // only if the source asked for one
	virtual bool  // a virtual base
}

// Enumerator is a named value of an enum.
type Enumerator struct {
	Name  string
	Value int64 // extended from the enum's size as Type.Signed says
}

// Passing says how the C++ ABI passes and returns a class.
type Passing uint8

// The ways to pass.
const (
	PassUnknown     Passing = iota // the type, or a part of it, is only declared, or DWARF leaves it open
	PassByValue                    // trivial for the purposes of calls: classified like a C struct
	PassByReference                // through a hidden pointer
)
