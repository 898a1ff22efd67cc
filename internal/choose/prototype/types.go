package prototype

import "slices"

// Kind says what a [Type] is.
type Kind uint8

// The kinds.
const (
	Unknown Kind = iota // neither its size nor the way to pass it is known
	Void
	Int
	Uint
	Bool
	Char // plain char, of which strings are made
	Float
	Pointer
	Array
	Struct
	Union
	Func
)

// Type is a C type, without its qualifiers and typedefs.
type Type struct {
	Kind        Kind
	Size, Align int64   // Align is 0 if the type has no size
	Elem        *Type   // of a Pointer or an Array
	Count       int64   // of an Array, or of the array that a parameter is declared as; 0 if it is not known
	Members     []Value // of a Struct or a Union
	Look        Look    // from its typedef or its enum

	function *Function // of a Func
	defined  bool      // a struct, a union or an enum has had a body
	depth    int       // of the arrays and structs in it
}

// Integer reports whether t is an integer of any kind.
func (t *Type) Integer() bool { return t.Kind >= Int && t.Kind <= Char }

// Signed reports whether t is an integer that can be negative.
func (t *Type) Signed() bool { return t.Kind == Int || t.Kind == Char }

func scalar(kind Kind, size int64) *Type { return &Type{Kind: kind, Size: size, Align: size} }

func pointerTo(elem *Type) *Type { return &Type{Kind: Pointer, Size: 8, Align: 8, Elem: elem} }

// maxSize is the size from which a type counts as unknown, so that no sum of sizes overflows.
const maxSize = 1 << 30

func arrayOf(elem *Type, count int64) *Type {
	t := &Type{Kind: Array, Elem: elem, depth: elem.depth + 1}
	if count > 0 && count < maxSize && count*elem.Size < maxSize && t.depth <= maxNesting {
		t.Count, t.Size, t.Align = count, count*elem.Size, elem.Align
	}
	return t
}

// layOut returns a struct or a union with its members in their places.
func layOut(kind Kind, members []Value) Type {
	t := Type{Kind: kind, Members: members}
	for i := range members {
		m := &members[i]
		if m.Type.Align == 0 || m.Type.depth >= maxNesting || t.Size >= maxSize {
			return Type{}
		}
		if kind == Struct {
			m.Offset = alignUp(t.Size, m.Type.Align)
		}
		t.Size, t.Align, t.depth = max(t.Size, m.Offset+m.Type.Size), max(t.Align, m.Type.Align), max(t.depth, m.Type.depth+1)
	}
	if len(members) == 0 {
		return Type{}
	}
	t.Size = alignUp(t.Size, t.Align)
	return t
}

func alignUp(n, align int64) int64 { return (n + align - 1) / align * align }

// alike reports whether two types have the same values in the same bytes.
func alike(a, b *Type) bool {
	switch {
	case a == b:
		return true
	case a.Kind == Pointer && b.Kind == Pointer:
		return (a.Elem.Kind == Char) == (b.Elem.Kind == Char)
	case a.Kind == Array && b.Kind == Array:
		return a.Count == b.Count && alike(a.Elem, b.Elem)
	}
	return a.Kind == b.Kind && a.Size == b.Size && a.Kind != Struct && a.Kind != Union && a.Kind != Func
}

// Style is a way to show a value.
type Style uint8

// The styles.
const (
	Plain     Style = iota // as its type says
	Octal                  // an integer
	Hex                    // an integer
	Character              // an integer
	Address                // a pointer that is not followed
	Text                   // a pointer to a string
	List                   // a pointer to pointers, of which the last is NULL
	Socket                 // a pointer to the address of a socket
	Hidden
)

// Look says how a value is shown.
type Look struct {
	Style Style
	Names *Enum
}

// Enum holds the names of numbers.
type Enum struct {
	Constants []Constant
	// Flags says that a number is a sum of them. Those within the bits of Field exclude each other.
	Flags bool
	Field uint64
	Octal bool // for the bits that have no name
}

// Constant is a number with a name.
type Constant struct {
	Name  string
	Value int64
}

// Value is a parameter, a result or a member.
type Value struct {
	Name   string // may be empty
	Type   *Type
	Offset int64 // of a member
	Look
	// In and Out say that what a pointer leads to is shown at the call's entry, and at its return.
	In, Out bool
	// Length is the size of that in bytes, if it is a buffer. Max is the most that a buffer or a string has.
	Length, Max Product
	// If is the condition under which the value, or what it points to at the return, means anything.
	If *Condition
}

// Result is the name by which a [Product] or a [Condition] refers to the result.
const Result = "ret"

// Product is the product of the parameters that it names, and of Factor. It is absent if Factor is 0.
type Product struct {
	Names  []string
	Factor int64
}

// Condition holds if the value with a name is in one of some ranges.
type Condition struct {
	Name string
	Mask uint64 // if not 0, only these bits count
	// Each range has its first and its last number. After the highest number comes the lowest.
	Ranges [][2]int64

	op string // of a comparison whose range depends on the value's type
}

// Not returns the opposite of a condition that has one range.
func (c Condition) Not() *Condition {
	c.Ranges = [][2]int64{{c.Ranges[0][1] + 1, c.Ranges[0][0] - 1}}
	return &c
}

// Function is the prototype of a function.
type Function struct {
	Result Value
	Params []Value
	// Unspecified says that the parentheses are empty, which in C allows any arguments.
	Unspecified bool
	Variadic    bool
	// Next holds what the first argument for "..." may be.
	Next []Value
	// Format, less one, is the index of the parameter that is a format of printf.
	Format int

	// Fails is the condition on the result, with one range, that means failure. It may be nil.
	Fails *Condition
	// SetsErrno says that errno then has the cause, and ReturnsErrno that the result is the cause.
	SetsErrno, ReturnsErrno bool

	// Shipped says that the prototype comes with gouprobe, and so is one of the C library.
	Shipped bool
}

// Find returns the index of the parameter with a name, or -1.
func (f *Function) Find(name string) int {
	return slices.IndexFunc(f.Params, func(v Value) bool { return v.Name == name })
}

// agrees reports whether two prototypes may be those of the same function.
func (f *Function) agrees(other *Function) bool {
	same := func(a, b Value) bool {
		return a.Type.Kind == Unknown || b.Type.Kind == Unknown || alike(a.Type, b.Type) ||
			a.Type.Kind == Struct && b.Type.Kind == Struct && slices.EqualFunc(a.Type.Members, b.Type.Members, func(m, n Value) bool { return alike(m.Type, n.Type) })
	}
	return same(f.Result, other.Result) && (f.Unspecified || other.Unspecified || f.Variadic == other.Variadic && slices.EqualFunc(f.Params, other.Params, same))
}
