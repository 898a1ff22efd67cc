package asm

// Mov copies src to dst.
func (a *Assembler) Mov(dst Reg, src Operand) { a.encode(wide, dst, src, 0x8b) }

// Mov32 copies 32 bits to dst, and clears the rest.
func (a *Assembler) Mov32(dst Reg, src Operand) { a.encode(narrow, dst, src, 0x8b) }

// MovSigned32 copies a signed number of 32 bits to dst.
func (a *Assembler) MovSigned32(dst Reg, src Operand) { a.encode(wide, dst, src, 0x63) }

// Store copies src to memory.
func (a *Assembler) Store(dst Mem, src Reg) { a.encode(wide, src, dst, 0x89) }

// Store32 copies the low half of src to memory.
func (a *Assembler) Store32(dst Mem, src Reg) { a.encode(narrow, src, dst, 0x89) }

// Set puts a number in dst, and leaves the flags alone.
func (a *Assembler) Set(dst Operand, n int) {
	a.encode(wide, 0, dst, 0xc7)
	a.int32(int32(n))
}

// Set64 is Set for any number.
func (a *Assembler) Set64(dst Reg, n uint64) {
	a.Bytes(0x48|byte(dst>>3), 0xb8|byte(dst&7))
	a.int32(int32(n))
	a.int32(int32(n >> 32))
}

// StoreVector copies the low 8 bytes of an XMM register to memory.
func (a *Assembler) StoreVector(dst Mem, xmm int) { a.encode(narrow, Reg(xmm), dst, 0x0f, 0x13) } // movlps

// StoreVector128 copies a whole XMM register to memory.
func (a *Assembler) StoreVector128(dst Mem, xmm int) { a.encode(narrow, Reg(xmm), dst, 0x0f, 0x11) } // movups

// Lea puts an address in dst, and leaves the flags alone.
func (a *Assembler) Lea(dst Reg, src Mem) { a.encode(wide, dst, src, 0x8d) }

// LeaLabel puts the address of a label in dst.
func (a *Assembler) LeaLabel(dst Reg, l Label) {
	a.Bytes(0x48|byte(dst>>3<<2), 0x8d, byte(dst&7<<3)|5)
	a.distanceTo(l)
}

// Op is an operation of two operands that sets the flags.
type Op byte

// The operations.
const (
	Add Op = 0
	Or  Op = 1
	And Op = 4
	Sub Op = 5
	Cmp Op = 7
)

// Do applies op to dst and src.
func (a *Assembler) Do(op Op, dst Reg, src Operand) { a.encode(wide, dst, src, byte(op<<3|3)) }

// DoTo is Do for a destination in memory.
func (a *Assembler) DoTo(op Op, dst Mem, src Reg) { a.encode(wide, src, dst, byte(op<<3|1)) }

// DoNumber applies op to dst and a number.
func (a *Assembler) DoNumber(op Op, dst Operand, n int) {
	if fitsByte(int32(n)) {
		a.encode(wide, Reg(op), dst, 0x83)
		a.Bytes(byte(n))
		return
	}
	a.encode(wide, Reg(op), dst, 0x81)
	a.int32(int32(n))
}

// CompareExchange stores src in dst if that equals rax, and sets the flags as Cmp would. Otherwise it loads dst into rax.
func (a *Assembler) CompareExchange(dst Mem, src Reg) { a.encode(wide, src, dst, 0x0f, 0xb1) }

// ExchangeAdd adds src to dst, and leaves the old dst in src.
func (a *Assembler) ExchangeAdd(dst Mem, src Reg) { a.encode(wide, src, dst, 0x0f, 0xc1) }

// Lock makes the next instruction atomic for other threads. For a signal handler every instruction is.
func (a *Assembler) Lock() { a.Bytes(0xf0) }

// Test32 sets the flags for the bits of a mask in the low half of src.
func (a *Assembler) Test32(src Operand, mask int32) {
	a.encode(narrow, 0, src, 0xf7)
	a.int32(mask)
}

// TestBit sets the carry flag to the bit of word that the low six bits of n select.
func (a *Assembler) TestBit(word, n Reg) { a.encode(wide, n, word, 0x0f, 0xa3) }

// ShiftLeft shifts dst by n bits.
func (a *Assembler) ShiftLeft(dst Reg, n byte) {
	a.encode(wide, 4, dst, 0xc1)
	a.Bytes(n)
}

// ShiftRight shifts dst by n bits, and fills in zeros.
func (a *Assembler) ShiftRight(dst Reg, n byte) {
	a.encode(wide, 5, dst, 0xc1)
	a.Bytes(n)
}

// Multiply puts src times n in dst.
func (a *Assembler) Multiply(dst Reg, src Operand, n int32) {
	a.encode(wide, dst, src, 0x69)
	a.int32(n)
}

// Cond is a condition on the flags.
type Cond byte

// The conditions. Only Less and Greater are signed.
const (
	Below        Cond = 2 // also: the carry flag is set
	AboveOrEqual Cond = 3
	Equal        Cond = 4
	NotEqual     Cond = 5
	BelowOrEqual Cond = 6
	Above        Cond = 7
	Less         Cond = 12
	Greater      Cond = 15
)

// MovIf copies src to dst if c holds.
func (a *Assembler) MovIf(c Cond, dst Reg, src Operand) { a.encode(wide, dst, src, 0x0f, 0x40|byte(c)) }

// JumpIf goes to l if c holds.
func (a *Assembler) JumpIf(c Cond, l Label) {
	a.Bytes(0x0f, 0x80|byte(c))
	a.distanceTo(l)
}

// Jump goes to l.
func (a *Assembler) Jump(l Label) {
	a.Bytes(0xe9)
	a.distanceTo(l)
}

// Call calls l.
func (a *Assembler) Call(l Label) {
	a.Bytes(0xe8)
	a.distanceTo(l)
}

// Ret returns.
func (a *Assembler) Ret() { a.Bytes(0xc3) }

// Push pushes r.
func (a *Assembler) Push(r Reg) { a.withRegister(0x50, r) }

// Pop pops r.
func (a *Assembler) Pop(r Reg) { a.withRegister(0x58, r) }

func (a *Assembler) withRegister(opcode byte, r Reg) {
	if r >= R8 {
		a.Bytes(0x41)
	}
	a.Bytes(opcode | byte(r&7))
}

// FlagsToAX saves the six arithmetic flags in ax. That is much quicker than pushf.
func (a *Assembler) FlagsToAX() { a.Bytes(0x9f, 0x0f, 0x90, 0xc0) } // lahf; seto al

// FlagsFromAX undoes FlagsToAX.
func (a *Assembler) FlagsFromAX() { a.Bytes(0x04, 0x7f, 0x9e) } // add al, 0x7f; sahf

// PrefetchToWrite starts to get a cache line. It never faults, and is a nop where the CPU lacks it.
func (a *Assembler) PrefetchToWrite(m Mem) { a.encode(narrow, 1, m, 0x0f, 0x0d) }

// Rdtsc puts the halves of the CPU's time stamp counter in rdx and rax.
func (a *Assembler) Rdtsc() { a.Bytes(0x0f, 0x31) }

// Syscall enters the kernel, which changes rax, rcx and r11.
func (a *Assembler) Syscall() { a.Bytes(0x0f, 0x05) }

// Pause tells the CPU that the thread waits in a loop.
func (a *Assembler) Pause() { a.Bytes(0xf3, 0x90) }

// CopyBytes copies rcx bytes from rsi to rdi, upwards unless the direction flag is set.
func (a *Assembler) CopyBytes() { a.Bytes(0xf3, 0xa4) } // rep movsb

// JumpFar goes to any address, and changes no register.
func (a *Assembler) JumpFar(to uint64) {
	a.Bytes(0xff, 0x25) // jmp *0(%rip)
	a.int32(0)
	a.int32(int32(to))
	a.int32(int32(to >> 32))
}

// ShadowStackToAX reads the pointer of the shadow stack. It does nothing in a thread that has none.
func (a *Assembler) ShadowStackToAX() { a.Bytes(0xf3, 0x48, 0x0f, 0x1e, 0xc8) } // rdsspq rax

// PopShadowStackByAX drops rax entries from it.
func (a *Assembler) PopShadowStackByAX() { a.Bytes(0xf3, 0x48, 0x0f, 0xae, 0xe8) } // incsspq rax

// ThreadPointerToAX reads the base of fs. The kernel must allow that (HWCAP2_FSGSBASE).
func (a *Assembler) ThreadPointerToAX() { a.Bytes(0xf3, 0x48, 0x0f, 0xae, 0xc0) } // rdfsbase rax
