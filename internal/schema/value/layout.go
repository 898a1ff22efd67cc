package value

// Types holds what the layouts of one object share.
type Types struct {
	// Enums holds the enumerators of each enumeration, by value. A value is
	// its bits, zero-extended from the width of the type.
	Enums []map[uint64]string `json:"enums,omitempty"`
	// Go is set if a layout has a FormInterface.
	Go *GoTypes `json:"go,omitempty"`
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
	FormChars   Form = "chars" // Bits are the first bytes of a char array of Len bytes; Nodes[0], if any, is its text's length
	FormCString Form = "sz"    // Bits point at Data, which ends at a NUL
	FormString  Form = "s"     // Bits point at Data, and Nodes[0] is its length
	FormBytes   Form = "bytes" // like FormString, but the language guarantees a valid pointer
	FormSlice   Form = "slice" // like FormBytes; Nodes[1] gives the form and width of an item
	FormKString Form = "ks"    // only in old recordings; Bits point at Data: a fetch of the kernel's type "string", and its first word

	FormDuration Form = "ns"    // a signed number of nanoseconds
	FormItems    Form = "items" // like FormSlice, but Nodes[1:] are the first items, of Size bytes each
	FormBits     Form = "bits"  // like FormBytes, for a list of booleans of one bit each
	// FormCount is the length of a sequence. Nodes are where it starts, where it ends and where its room ends,
	// in units of which an item takes Size. With a fourth node, an item is a bit, and that node adds to the length.
	FormCount     Form = "n"
	FormTarget    Form = "*"       // Bits point at Len bytes of Data, and Nodes[0] is the value there
	FormFollowed  Form = "->"      // like FormTarget, but the value is the pointer along with its target
	FormChoice    Form = "choice"  // the value is the first of Nodes whose When has the number in Bits
	FormVariant   Form = "variant" // Label, with the fields in Nodes; without a Label, a tuple
	FormInterface Form = "iface"   // a Go interface: see GoTypes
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
	// Outcome, less one, is the fetch that says how much of Data could be read. It makes Around needless.
	Outcome int `json:"o,omitempty"`

	Size  int    `json:"z,omitempty"`
	Label string `json:"t,omitempty"`
	Mask  uint64 `json:"m,omitempty"`
	Tests []Test `json:"c,omitempty"`
	// When has the lowest and the highest number for which a FormChoice takes this node. Nil stands for all.
	When *[2]uint64 `json:"if,omitempty"`
	// Pretty is the same value as its language's users know it: a list, say, where this is a struct of pointers.
	Pretty *Node `json:"p,omitempty"`
}

// Nullopt is the text of a std::optional that holds nothing. One that holds a value is shown as that value.
const Nullopt = "nullopt"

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
