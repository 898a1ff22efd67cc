package stackwalk

import (
	"encoding/binary"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/schema/excerpt"
)

// code is what is known about one address in an object, whichever process maps it. Each part is
// worked out on first use.
type code struct {
	analyzed bool
	kind     frameKind
	// framePointer says that rbp points at the caller's rbp and the return address.
	framePointer bool
	keepsBP      bool // rbp is still the caller's
	isGo         bool
	imported     bool // see [Process.Imported]
	prologue     prologue
	// size is CFA - rsp, or 0 where the CFA does not follow from rsp.
	size uint64
	rule *cfi.Rule // nil where there is no way to the caller

	object   *object // nil outside all mappings
	offset   uint64
	isReturn bool

	named  bool
	symbol Frame
	frames []Frame
}

type frameKind uint8

const (
	noBinary frameKind = iota
	plainFrame
	notCalled   // no call instruction precedes it, so it is not a return address
	signalFrame // the kernel's return address for a signal handler
	threadRoot
	fiberRoot // a return address that makecontext or its like planted
)

// prologue is an instruction that some kernels take as a sign that a probe is at a function's entry
// (is_uprobe_at_func_entry). They then add the word on top of the stack to the chain.
type prologue uint8

const (
	noPrologue prologue = iota
	pushBP
	endbr
	prologues
)

// CFA returns the address just above the return address of the frame at l, given its rsp and rbp.
// It returns 0 if those two registers are not enough.
func CFA(l *Location, sp, bp uint64) uint64 {
	l.analyze()
	switch {
	case l.size != 0:
		return sp + l.size
	case l.framePointer && bp != 0 && l.rule.CFAReg == cfi.RBP:
		return bp + 16
	}
	return 0
}

func (c *code) analyze() {
	if !c.analyzed {
		c.analyzed = true
		c.readRule()
	}
}

func (c *code) readRule() {
	var back uint64
	if c.isReturn {
		back = 1
	}
	pc, ok := c.object.virt(c.offset - back)
	if !ok {
		return
	}
	f, v := c.object.file, pc+addr.Virt(back)
	c.kind = plainFrame
	if !c.isReturn {
		c.prologue = prologueOf(f.Bytes(v, 4))
	}
	rule := f.Rule(pc)
	switch fn := goFuncAt(f, pc); {
	case fn != nil:
		rule = c.goRule(f, fn, v, rule)
	case rule != nil && rule.Signal:
		c.kind = signalFrame
	case c.isReturn && !followsCall(f, v):
		rule, c.kind = nil, notCalled
		if f.StartsFDE(v) {
			c.kind = fiberRoot
		}
	}
	if rule == nil {
		return
	}
	if rule.Reg(cfi.RIP).Kind == cfi.Undefined {
		c.kind = threadRoot
		return
	}
	c.rule = rule
	if rule.CFAReg == cfi.RSP && rule.CFAOffset > 0 {
		c.size = uint64(rule.CFAOffset)
	}
	bp := rule.Reg(cfi.RBP)
	c.keepsBP = bp.Kind == cfi.Unspecified || bp.Kind == cfi.SameValue
	c.framePointer = c.framePointer ||
		rule.CFAReg == cfi.RBP && rule.CFAOffset == 16 && bp.Kind == cfi.Offset && bp.Offset == -16 ||
		// gcc realigns a stack by copying the return address next to the saved rbp.
		bp.Kind == cfi.Expression && bp.Expr == "\x76\x00" // DW_OP_breg6 0
}

func prologueOf(insn []byte) prologue {
	switch {
	case len(insn) > 0 && insn[0] == 0x55:
		return pushBP
	case string(insn) == "\xf3\x0f\x1e\xfa":
		return endbr
	}
	return noPrologue
}

func goFuncAt(f excerpt.Binary, pc addr.Virt) *objfile.Func {
	if f.IsGo() {
		if fn := f.FuncAt(pc); fn != nil && fn.Go {
			return fn
		}
	}
	return nil
}

// goRule completes the rule of a Go frame. Go's CFI does not mention rbp, and
// is gone from a stripped binary, but every Go frame starts with the saved rbp.
func (c *code) goRule(f excerpt.Binary, fn *objfile.Func, v addr.Virt, rule *cfi.Rule) *cfi.Rule {
	c.isGo = true
	switch strings.TrimSuffix(fn.Symbol, ".abi0") {
	case "runtime.goexit", "runtime.mstart", "runtime.rt0_go":
		c.kind = threadRoot
		return nil
	case "runtime.systemstack", "runtime.morestack", "runtime.mcall", "runtime.asmcgocall",
		"runtime.cgocallback", "runtime.sigtramp":
		return nil // these switch stacks
	}
	saved := []cfi.RegRule{{Reg: cfi.RBP, Kind: cfi.Offset, Offset: -16}, {Reg: cfi.RIP, Kind: cfi.Offset, Offset: -8}}
	called := c.isReturn && followsCall(f, v)
	switch {
	case rule == nil && called:
		c.framePointer = true
		return &cfi.Rule{CFAReg: cfi.RBP, CFAOffset: 16, Regs: saved}
	case rule == nil || rule.CFAReg != cfi.RSP || rule.CFAOffset < 16:
		return rule
	}
	// With 16 bytes the frame may be between its push and its mov.
	c.framePointer = called || rule.CFAOffset > 16
	return &cfi.Rule{CFAReg: cfi.RSP, CFAOffset: rule.CFAOffset, Regs: saved}
}

// followsCall reports whether the bytes before v can be a call instruction.
func followsCall(f excerpt.Binary, v addr.Virt) bool {
	if _, ok := directCallBefore(f, v); ok {
		return true
	}
	for _, length := range [...]addr.Virt{2, 3, 4, 6, 7} {
		// ff /2, then as much of SIB and displacement as the ModRM byte asks for.
		if b := f.Bytes(v-length, 2); len(b) == 2 && b[0] == 0xff && b[1]>>3&7 == 2 {
			return true
		}
	}
	return false
}

const directCallSize = 5

// directCallBefore returns the target of the "call rel32" that ends at v.
func directCallBefore(f excerpt.Binary, v addr.Virt) (target addr.Virt, ok bool) {
	b := f.Bytes(v-directCallSize, directCallSize)
	if len(b) < directCallSize || b[0] != 0xe8 {
		return 0, false
	}
	target = v + addr.Virt(int32(binary.LittleEndian.Uint32(b[1:])))
	return target, f.Executable(target)
}
