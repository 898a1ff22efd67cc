package debuginfo

import (
	"encoding/binary"
	"fmt"
	"os/exec"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// stopped is a fixture that runs under ptrace.
type stopped struct {
	t    *testing.T
	f    fixture
	pid  int
	regs syscall.PtraceRegs
}

func (s *stopped) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stopped) wait() (alive bool) {
	var status syscall.WaitStatus
	_, err := syscall.Wait4(s.pid, &status, 0, nil)
	s.must(err)
	return status.Stopped()
}

func (s *stopped) read(at uint64, n int64) []byte {
	data := make([]byte, n)
	_, err := syscall.PtracePeekData(s.pid, uintptr(at), data)
	s.must(err)
	return data
}

func (s *stopped) write(at uint64, data []byte) {
	_, err := syscall.PtracePokeData(s.pid, uintptr(at), data)
	s.must(err)
}

func (s *stopped) register(n int) uint64 {
	r := &s.regs
	return []uint64{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15}[n]
}

func (s *stopped) number(p Piece) uint64 {
	var n uint64
	switch p.Base {
	case BaseRegister:
		n = s.register(p.Reg)
	case BaseCFA:
		var regs cfi.Regs
		regs.Set(6, s.regs.Rbp)
		regs.Set(7, s.regs.Rsp)
		rule, _ := s.f.file.CFI().Rule(addr.Virt(s.regs.Rip))
		n, _ = rule.CFA(&regs, nil)
	case BaseEntry:
		s.t.Errorf("a live variable has only an entry value: %+v", p)
	}
	for _, d := range p.Derefs {
		n = binary.LittleEndian.Uint64(s.read(n+uint64(d), 8))
	}
	return n + uint64(p.Offset)
}

// value returns a variable as signed numbers of up to eight bytes.
func (s *stopped) value(v *Variable) string {
	var data []byte
	for _, p := range v.LocationAt(addr.Virt(s.regs.Rip)).Pieces {
		if p.Size == 0 {
			p.Size = v.Type.Size()
		}
		switch p.Kind {
		case Unavailable:
			return "?"
		case InRegister:
			p.Bytes = binary.LittleEndian.AppendUint64(nil, s.register(p.Reg))
		case Computed:
			p.Bytes = binary.LittleEndian.AppendUint64(nil, s.number(p))
		case Sliced:
			p.Bytes = binary.LittleEndian.AppendUint64(nil, s.number(p)>>p.Shift&(1<<p.Bits-1))
		case InMemory:
			p.Bytes = s.read(s.number(p), p.Size)
		}
		data = append(data, p.Bytes[:p.Size]...)
	}
	var words []string
	for b := dw.NewBuf(data, 0); b.Len() > 0; {
		words = append(words, fmt.Sprint(b.Int(min(b.Len(), 8))))
	}
	return strings.Join(words, ",")
}

func (s *stopped) check(fn *Function, wants string) {
	pc := addr.Virt(s.regs.Rip)
	for want := range strings.FieldsSeq(wants) {
		name, _, _ := strings.Cut(want, "=")
		v := s.f.Global(name, pc)
		for _, local := range fn.Scope(pc) {
			if local.Name == name {
				v = local
				break
			}
		}
		if v == nil {
			s.t.Errorf("no %s in %s at %#x", name, fn.Name, pc)
			continue
		}
		equal(s.t, fmt.Sprintf("in %s at %#x", fn.Name, pc), name+"="+s.value(v), want)
	}
}

// checkValues stops the program at each marked line, and reads the variables where DWARF puts them.
func checkValues(t *testing.T, f fixture, build string) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.Command(f.file.Path)
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	s := &stopped{t: t, f: f}
	s.must(cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	s.pid = cmd.Process.Pid
	s.wait()

	type stop struct {
		site  LineStart
		wants string
	}
	stops := map[uint64]stop{}
	for _, file := range []string{"values.c", "other.c"} {
		for line, wants := range marked(t, file, "check") {
			if strings.Contains(build, "-flto") { // which folds the global away
				wants = strings.Replace(wants, "counter=77", "", 1)
			}
			sites := f.LineStarts(file, line)
			if len(sites) == 0 {
				t.Fatalf("%s:%d has no site", file, line)
			}
			stops[uint64(sites[0].Addr)] = stop{sites[0], wants}
			s.write(uint64(sites[0].Addr), []byte{0xcc})
		}
	}
	if len(stops) == 0 {
		t.Fatal("no line is marked for a check")
	}
	for len(stops) > 0 {
		if s.must(syscall.PtraceCont(s.pid, 0)); !s.wait() {
			t.Fatalf("not reached: %v", stops)
		}
		s.must(syscall.PtraceGetRegs(s.pid, &s.regs))
		s.regs.Rip--
		at, ok := stops[s.regs.Rip]
		if !ok {
			t.Fatalf("stopped at %#x", s.regs.Rip)
		}
		delete(stops, s.regs.Rip)
		s.write(s.regs.Rip, f.file.Bytes(at.site.Addr, 1))
		s.must(syscall.PtraceSetRegs(s.pid, &s.regs))
		s.check(at.site.Function(), at.wants)
	}
}

func TestExpressions(t *testing.T) {
	const opMul = 0x1e
	for name, c := range map[string]struct {
		expr []byte
		want []Piece
	}{
		"empty":            {nil, unavailable()},
		"through a slot":   {[]byte{opFbreg, 0x78, opDeref, opPlusUconst, 4}, []Piece{{Kind: InMemory, Base: BaseCFA, Derefs: []int64{-8}, Offset: 4}}},
		"entry value":      {[]byte{opEntryValue, 1, opReg0 + 5, opLit0 + 2, opMinus, opStackValue}, []Piece{{Kind: Computed, Base: BaseEntry, Reg: 5, Offset: -2}}},
		"negated register": {[]byte{opLit0, opBreg0, 0, opMinus, opStackValue}, unavailable()},
		"masked register":  {[]byte{opBreg0, 0, opLit0 + 7, opAnd, opStackValue}, unavailable()},
		"second byte":      {[]byte{opBreg0, 0, opLit0 + 8, opShr, opConst1u, 255, opAnd, opStackValue}, []Piece{{Kind: Sliced, Shift: 8, Bits: 8}}},
		"masked away":      {[]byte{opBreg0, 0, opConst1u, 255, opAnd, opLit0 + 8, opShr, opStackValue}, unavailable()},
		"sum of a slice":   {[]byte{opBreg0, 0, opLit0 + 8, opShr, opPlusUconst, 1, opStackValue}, unavailable()},
		"slice as address": {[]byte{opBreg0, 0, opLit0 + 8, opShr}, unavailable()},
		"narrow load":      {[]byte{opBreg0, 0, opDerefSize, 4, opStackValue}, unavailable()},
		"uninitialised":    {[]byte{opReg0, opGNUUninit}, unavailable()},
		"discarded":        {[]byte{opAddr, 0, 0, 0, 0, 0, 0, 0, 0}, unavailable()},
		"cut short":        {[]byte{opBreg0}, unavailable()},
		"negative":         {[]byte{opLit0 + 1, opNot, opStackValue}, []Piece{{Kind: Constant, Bytes: []byte{254, 255, 255, 255, 255, 255, 255, 255}}}},
		"holes keep their places": {
			[]byte{opPiece, 2, opBreg0, 0, opDup, opMul, opStackValue, opPiece, 4, opPiece, 0, opRegx, 17, opBitPiece, 64, 0},
			[]Piece{{Size: 2}, {Size: 4}, {Kind: InRegister, Size: 8, Reg: 17}},
		},
	} {
		e := evaluator{frameBase: func() Piece { return Piece{Kind: Computed, Base: BaseCFA} }}
		if got := e.pieces(c.expr); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
