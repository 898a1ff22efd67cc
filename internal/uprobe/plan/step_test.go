package plan

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// The processor is the judge here. The test single-steps a program, and holds
// what probes at the planned sites would report against what really happens.
func TestSitesAgainstExecution(t *testing.T) {
	commands := []string{
		"gcc -O2 -fno-pie -no-pie", "gcc -O2 -fno-plt -fstack-protector-all", "clang -O2 -fuse-ld=lld",
		"gcc -O2 -fno-asynchronous-unwind-tables", "gcc -O2 -pg -mfentry -mnop-mcount -fno-pie -no-pie",
		"gcc -O2 -mindirect-branch=thunk -mfunction-return=thunk -fcf-protection=none",
		"gcc -O2 -mindirect-branch=thunk-inline -mfunction-return=thunk-inline -fcf-protection=none",
		"clang -O2 -mretpoline", "gcc -O2 strip",
	}
	for _, compiler := range []string{"gcc", "clang"} {
		for _, level := range []string{"-O0", "-O2", "-Os"} {
			commands = append(commands, compiler+" "+level+" -fcf-protection=none", compiler+" "+level+" -fcf-protection")
		}
	}
	seen, ran, faults := map[probetab.Exit]bool{}, 0, 0
	for i, command := range commands {
		t.Run(command, func(t *testing.T) {
			command, strip := strings.CutSuffix(command, " strip")
			truth := build(t, "shapes.c", command+" -Wl,-z,now")
			planned := truth
			if strip {
				path := filepath.Join(t.TempDir(), "stripped")
				testenv.Output(t, "strip", "-o", path, truth.Path)
				planned = testobj.Open(t, path)
			}
			m := newModel(t, truth, planned, i%2 == 0)
			singleStep(t, truth, m.step)
			if m.calls < 100 || len(m.open) > 0 {
				t.Errorf("%d calls, of which %d never ended", m.calls, len(m.open))
			}
			for exit := range m.exits {
				seen[exit] = true
			}
			ran, faults = ran+1, faults+m.passed
		})
	}
	if faults == 0 && ran == len(commands) {
		t.Error("no build ran a read before an entry site")
	}
	for _, exit := range []probetab.Exit{
		probetab.ExitRet, probetab.ExitTail, probetab.ExitCondTail, probetab.ExitIndirect, probetab.ExitCondLoop,
	} {
		if !seen[exit] && ran == len(commands) {
			t.Errorf("no build ran an exit of kind %q", exit)
		}
	}
}

var argumentRegs = []x86.Reg{x86.DI, x86.SI, x86.DX}

// state is a stopped process.
type state struct {
	regs [x86.Flags + 1]uint64
	base uint64
	pid  int
}

func (s *state) pc() addr.Virt { return addr.Virt(s.regs[x86.IP] - s.base) }

func (s *state) fetch(t *testing.T, arg *fetch.Arg) uint64 {
	v := s.regs[arg.Reg]
	for _, offset := range arg.Derefs {
		var word [8]byte
		if _, err := syscall.PtracePeekData(s.pid, uintptr(v+uint64(offset)), word[:]); err != nil {
			t.Fatal(err)
		}
		v = binary.LittleEndian.Uint64(word[:])
	}
	return v
}

// singleStep runs a program and visits each instruction between its two SIGSTOPs.
func singleStep(t *testing.T, f *objfile.File, visit func(*state)) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.Command(f.Path)
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); err != nil {
		testenv.Missing(t, "cannot use ptrace: %v", err)
	}
	defer func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }()
	s := state{pid: cmd.Process.Pid}
	wait := func(err error) syscall.Signal {
		var status syscall.WaitStatus
		if err == nil {
			_, err = syscall.Wait4(s.pid, &status, 0, nil)
		}
		if err != nil || !status.Stopped() {
			t.Fatalf("status %#x, error %v", status, err)
		}
		return status.StopSignal()
	}
	wait(nil)
	wait(syscall.PtraceCont(s.pid, 0))
	if f.Type == elf.ET_DYN {
		maps, _ := os.ReadFile("/proc/" + strconv.Itoa(s.pid) + "/maps")
		start, _, _ := strings.Cut(string(maps), "-")
		s.base, _ = strconv.ParseUint(start, 16, 64)
	}
	for {
		if signal := wait(syscall.PtraceSingleStep(s.pid)); signal == syscall.SIGPROF {
			continue // the timer of a -pg build; no instruction has run
		} else if signal != syscall.SIGTRAP {
			return
		}
		var r syscall.PtraceRegs
		if err := syscall.PtraceGetRegs(s.pid, &r); err != nil {
			t.Fatal(err)
		}
		s.regs = [...]uint64{
			r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp,
			r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip, r.Eflags,
		}
		visit(&s)
	}
}

type modelSite struct {
	Site
	fn    *objfile.Func
	entry bool
}

type modelCall struct {
	fn    *objfile.Func
	first state
}

// model pairs hits as a reader of the recording would.
type model struct {
	t        *testing.T
	truth    *objfile.File
	sites    map[addr.Virt]modelSite
	faults   map[addr.Virt]Site
	passed   int // how often an instruction in faults ran
	traced   map[*objfile.Func]bool
	previous state
	begun    *modelCall // has begun, but not yet hit its entry site
	ended    *modelCall // ended at the previous instruction
	looping  bool
	open     []modelCall
	calls    int
	exits    map[probetab.Exit]bool
}

func newModel(t *testing.T, truth, planned *objfile.File, pastLoads bool) *model {
	m := &model{
		t: t, truth: truth, sites: map[addr.Virt]modelSite{}, traced: map[*objfile.Func]bool{}, exits: map[probetab.Exit]bool{},
		faults: map[addr.Virt]Site{},
	}
	p := New(planned)
	for _, fn := range truth.Funcs() {
		if survey.Boilerplate(truth, fn) || fn.Symbol == "main" || fn.MadeUp || fn.Symbol == "atexit" {
			continue
		}
		req := Request{Returns: probetab.ReturnsInsn, Need: x86.Regs(argumentRegs...), PastLoads: pastLoads}
		plan, err := p.Func(planned.FuncAt(fn.Entry()), req)
		if err != nil || plan.Returns != probetab.ReturnsInsn {
			t.Fatalf("%s: %v %s", fn.Symbol, err, plan.Why)
		}
		m.traced[fn] = true
		for _, f := range plan.Entry.Faults {
			m.faults[f.Addr] = f
		}
		for i, site := range append([]Site{plan.Entry}, plan.Exits...) {
			if _, taken := m.sites[site.Addr]; taken {
				t.Fatalf("%s: two sites at %#x", fn.Symbol, site.Addr)
			}
			if site.Exit == probetab.ExitIndirect && strings.HasSuffix(fn.Symbol, "cases") {
				t.Errorf("%s: its jump table has a probe, at %#x", fn.Symbol, site.Addr)
			}
			m.sites[site.Addr] = modelSite{site, fn, i == 0}
		}
	}
	return m
}

func (m *model) step(s *state) {
	t, pc, sp := m.t, s.pc(), s.regs[x86.SP]
	fn := m.truth.FuncAt(pc)
	if m.ended != nil && fn == m.ended.fn && sp <= m.ended.first.regs[x86.SP] && !m.inThunk() {
		t.Fatalf("%s goes on at %#x after its exit", fn.Symbol, pc)
	}
	m.ended = nil
	if m.traced[fn] && pc == fn.Entry() && (m.truth.FuncAt(m.previous.pc()) != fn || sp != m.previous.regs[x86.SP]) {
		if m.begun != nil {
			t.Fatalf("a call of %s missed its entry site", m.begun.fn.Symbol)
		}
		if n := len(m.open); n > 0 && m.open[n-1].first.regs[x86.SP] <= sp {
			t.Fatalf("%s jumped to %s unseen", m.open[n-1].fn.Symbol, fn.Symbol)
		}
		m.begun = &modelCall{fn, *s}
	}
	if n := len(m.open); n > 0 && m.open[n-1].first.regs[x86.SP] < sp {
		t.Fatalf("%s returned unseen, at %#x", m.open[n-1].fn.Symbol, m.previous.pc())
	}
	if fault, ok := m.faults[pc]; ok && m.begun != nil {
		m.checkEntryState(fault, s)
		m.passed++
	}
	if site, ok := m.sites[pc]; ok {
		if site.entry {
			m.enter(site, s)
		}
		m.leave(site, s)
	}
	m.previous = *s
}

// inThunk reports whether the previous instruction was the call that starts a retpoline.
func (m *model) inThunk() bool { return m.truth.Bytes(m.previous.pc(), 1)[0] == 0xe8 }

func (m *model) enter(site modelSite, s *state) {
	if m.looping {
		m.looping = false
		return
	}
	call := m.begun
	if call == nil || call.fn != site.fn {
		m.t.Fatalf("the entry site of %s was hit without a call", site.fn.Symbol)
	}
	m.checkEntryState(site.Site, s)
	m.open, m.begun = append(m.open, *call), nil
	m.calls++
}

// checkEntryState checks that a site can tell rsp and the arguments of the call that has begun.
func (m *model) checkEntryState(site Site, s *state) {
	call := m.begun
	if s.regs[x86.SP]+uint64(site.Pushed) != call.first.regs[x86.SP] {
		m.t.Errorf("%s: Pushed is wrong at %#x: %d", call.fn.Symbol, site.Addr, site.Pushed)
	}
	for _, r := range argumentRegs {
		if s.regs[site.Holder[r]] != call.first.regs[r] {
			m.t.Errorf("%s: %v is not in %v at %#x", call.fn.Symbol, r, site.Holder[r], site.Addr)
		}
	}
}

func (m *model) leave(site modelSite, s *state) {
	if site.Exit == "" {
		return
	}
	if len(m.open) == 0 {
		m.t.Fatalf("an exit of %s was hit without a call", site.fn.Symbol)
	}
	call := m.open[len(m.open)-1]
	atSlot := s.regs[x86.SP] == call.first.regs[x86.SP]
	switch site.Exit {
	case probetab.ExitCondTail, probetab.ExitCondLoop:
		if !holds(site.Cond, s.fetch(m.t, site.Aux)) {
			return
		}
	case probetab.ExitIndirect:
		if to := addr.Virt(s.fetch(m.t, site.Aux) - s.base); !atSlot || site.fn.Contains(to) && to != site.fn.Entry() {
			return
		}
	}
	if call.fn != site.fn || !atSlot {
		m.t.Fatalf("the exit of %s at %#x does not end the innermost call", site.fn.Symbol, site.Addr)
	}
	m.exits[site.Exit] = true
	if m.looping = site.Exit == probetab.ExitLoop || site.Exit == probetab.ExitCondLoop; !m.looping {
		m.open, m.ended = m.open[:len(m.open)-1], &call
	}
}

func holds(cond uint8, flags uint64) bool {
	bit := func(n int) bool { return flags>>n&1 != 0 }
	cf, pf, zf, sf, of := bit(0), bit(2), bit(6), bit(7), bit(11)
	return [8]bool{of, cf, zf, cf || zf, sf, pf, sf != of, zf || sf != of}[cond>>1] != (cond&1 != 0)
}
