package value

// Types holds what the layouts of one object share.
type Types struct {
	// Enums holds the enumerators of each enumeration, by value. A value is
	// its bits, zero-extended from the width of the type.
	Enums []map[uint64]string `json:"enums,omitempty"`
}

// Layout tells how the fetches of one probe make up its values.
type Layout struct {
	Nodes []Node `json:"v"`
}

// Form is the way to interpret the bits of a [Node].
type Form string

// The forms.
const (
	FormUnknown Form = ""
	FormInt     Form = "i"
	FormUint    Form = "u"
	FormHex     Form = "x"
	FormBool    Form = "b"
	FormChar    Form = "c"
	FormFloat   Form = "f"
	FormPointer Form = "p"
	FormFunc    Form = "fn"
	FormStruct  Form = "{}"    // Nodes are the members
	FormList    Form = "[]"    // Nodes are the items; Len, if set, is how many there are in all
	FormChars   Form = "chars" // Bits are the first bytes of a char array of Len bytes
	FormCString Form = "sz"    // Bits point at Data, which ends at a NUL
	FormString  Form = "s"     // Bits point at Data, and Nodes[0] is its length
	FormBytes   Form = "bytes" // like FormString, but the language guarantees a valid pointer
	FormSlice   Form = "slice" // like FormBytes; Nodes[1] gives the form and width of an item
	FormKString Form = "ks"    // only in old recordings; Bits point at Data: a fetch of the kernel's type "string", and its first word
)

// Node describes one value.
type Node struct {
	Name string `json:"n,omitempty"`
	Form Form   `json:"f,omitempty"`
	// Bits are the pieces of a number, lowest first.
	Bits []Bits `json:"b,omitempty"`
	// Enum, less one, is the index in Types.Enums of an integer's names.
	Enum  int    `json:"e,omitempty"`
	Nodes []Node `json:"v,omitempty"`

	// Via lists the pointers that were followed to reach the value, outermost first. If one is bad,
	// the kernel stores zeros or leaves stale bytes (process_fetch_insn_bottom).
	Via []Bits `json:"via,omitempty"`

	// Data lists the fetches of consecutive memory behind a pointer, and Len
	// is how many bytes of it may be shown.
	Data []int `json:"d,omitempty"`
	Len  int   `json:"l,omitempty"`
	// Around holds the words just before Data and just after its first Len
	// bytes. A byte in them that is not zero proves that its page is readable.
	Around []int `json:"a,omitempty"`
}

// Constant, as [Bits.Fetch], stands for a fetch of zeros.
const Constant = -1

// Bits is a run of at most 64 bits: Width bits from bit Shift of a fetch, plus Add.
type Bits struct {
	Fetch int    `json:"i,omitempty"`
	Shift int    `json:"s,omitempty"`
	Width int    `json:"w"`
	Add   uint64 `json:"k,omitempty"`
	// Where Scale is set, the run starts Scale times the fetch Index bytes later.
	Index int `json:"x,omitempty"`
	Scale int `json:"xs,omitempty"`
}

// Env knows the process that a sample came from.
type Env interface {
	// FuncName returns the name of the function that starts at a run-time address, or "".
	FuncName(address uint64) string
}
