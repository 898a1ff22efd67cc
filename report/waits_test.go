package report_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/report"
)

const (
	idSyscallEntry = idUretprobe + 1 + iota
	idSyscallExit
)

// watchKernel makes the tape one of --off-cpu and --syscalls.
func (p *tape) watchKernel() {
	p.note(probetab.Note{Session: &probetab.Session{OffCPU: true, Syscalls: true}})
	for i, last := range []tracepoint.Field{
		{Name: "args", Type: "u64", Offset: 16, Size: 48, Kind: tracepoint.Array, Len: 6}, {Name: "ret", Type: "long", Offset: 16, Size: 8, Signed: true},
	} {
		id, name := uint64(idSyscallEntry+i), []string{probetab.SyscallEntryEvent, probetab.SyscallExitEvent}[i]
		format := &tracepoint.Format{ID: id, Print: `""`, Fields: append(tracepoint.CommonFields(), tracepoint.Field{Name: "id", Type: "long", Offset: 8, Size: 8, Signed: true}, last)}
		format.System, format.Name, _ = strings.Cut(name, ":")
		_, err := p.w.AddEvent(perfdata.Event{Name: name, IDs: []uint64{id}, Format: format, Attr: perfdata.Attr{
			Type: perfdata.TypeTracepoint, Config: id, SamplePeriod: 1, Flags: perfdata.FlagSampleIDAll, SampleRegsUser: syscallRegs,
			SampleType: perfdata.SampleIdentifier | perfdata.SampleIP | perfdata.SampleTID | perfdata.SampleTime | perfdata.SampleCPU |
				perfdata.SampleRaw | perfdata.SampleRegsUser,
		}})
		p.must(err)
	}
}

const syscallRegs = 1<<perfdata.RegCX | 1<<perfdata.RegSP | 1<<perfdata.RegIP

// syscall samples an entry or an exit, in untraced code below bytes under the top of the stack.
func (p *tape) syscall(id, abi, below uint64, number int64, values ...uint64) {
	origin := p.next()
	origin.ID = id
	raw, _ := binary.Append(nil, binary.LittleEndian, append(append([]uint64{id, uint64(number)}, values...), make([]uint64, 6-len(values))...))
	regs := perfdata.Regs{ABI: abi, Mask: syscallRegs, Values: []uint64{outside, stackTop - below, outside}}
	p.must(p.w.WriteSample(origin, perfdata.ModeKernel, &perfdata.Sample{IP: 1 << 63, Raw: raw, Regs: regs}))
}

func (p *tape) ask(below uint64, number int64, args ...uint64) {
	p.syscall(idSyscallEntry, unix.PERF_SAMPLE_REGS_ABI_64, below, number, args...)
}

func (p *tape) answer(below uint64, number, ret int64) {
	p.syscall(idSyscallExit, unix.PERF_SAMPLE_REGS_ABI_64, below, number, uint64(ret))
}

const (
	switchIn        = 0
	switchBlocked   = unix.PERF_RECORD_MISC_SWITCH_OUT
	switchPreempted = switchBlocked | unix.PERF_RECORD_MISC_SWITCH_OUT_PREEMPT
)

func (p *tape) switched(misc uint64) {
	o := p.next()
	record, _ := binary.Append(nil, binary.LittleEndian, []uint64{
		unix.PERF_RECORD_SWITCH | misc<<32 | 40<<48, uint64(o.PID) | uint64(o.TID)<<32, o.Time, uint64(o.CPU), idProbe,
	})
	p.must(p.w.WriteRaw(record))
}

// pause is a time off the CPU.
type pause struct{ from, to, misc uint64 }

func (p *tape) pause(misc, ns uint64) pause {
	p.switched(misc)
	from := p.Time
	p.Time += ns
	p.switched(switchIn)
	return pause{from, p.Time, misc}
}

func offBetween(pauses []pause, from, to uint64) (off report.OffCPU) {
	for _, p := range pauses {
		switch {
		case p.from < from || p.to > to:
		case p.misc == switchBlocked:
			off.Blocked += p.to - p.from
		default:
			off.Preempted += p.to - p.from
		}
	}
	return off
}

func TestRandomProgramsThatWait(t *testing.T) {
	for seed := range uint64(30) {
		m := newMachine(t, seed)
		m.watchKernel()
		var pauses []pause
		pauseAtTimes := func() {
			for m.rand.IntN(3) == 0 {
				pauses = append(pauses, m.pause([]uint64{switchBlocked, switchPreempted}[m.rand.IntN(2)], m.rand.Uint64N(1e6)))
			}
		}
		askers := map[uint64]uint64{} // the start of the call around each system call, by the start of that
		for i := range 600 {
			m.step([]int{60, 40, 30}[i/200])
			if pauseAtTimes(); len(m.stack) > 0 && m.rand.IntN(4) == 0 {
				top := m.stack[len(m.stack)-1]
				m.ask(top.below+8, unix.SYS_READ, 3)
				askers[m.Time] = top.start
				pauseAtTimes()
				m.answer(top.below+8, unix.SYS_READ, 1)
			}
		}
		inside, syscalls := map[*report.Call]report.OffCPU{}, 0
		m.must(each(t, m.open(report.Options{NoStacks: seed%2 == 0}), func(e *report.Event) {
			c := e.Call
			if e.Type != report.TypeReturn {
				return
			}
			if c.Func.Name == "sys_read" {
				if syscalls++; !c.Timed || c.Parent == nil || c.Parent.Start != askers[c.Start] {
					t.Fatalf("seed %d: the system call %+v is inside %+v", seed, c, c.Parent)
				}
			} else if want := m.calls[c.Start]; c.End != want.how || c.Timed != (want.end != 0) {
				t.Fatalf("seed %d: %+v, want %+v", seed, c, want)
			}
			counted := inside[c]
			if delete(inside, c); c.Timed {
				want := offBetween(pauses, c.Start, e.Time)
				if self := (report.OffCPU{Blocked: want.Blocked - counted.Blocked, Preempted: want.Preempted - counted.Preempted}); c.OffCPU != want || c.SelfOffCPU != self {
					t.Fatalf("seed %d: %+v, want %+v and %+v", seed, c, want, self)
				}
				counted = want
			}
			outer := inside[c.Parent]
			inside[c.Parent] = report.OffCPU{Blocked: outer.Blocked + counted.Blocked, Preempted: outer.Preempted + counted.Preempted}
		}))
		if syscalls != len(askers) || syscalls == 0 {
			t.Fatalf("seed %d: %d of %d system calls have ended", seed, syscalls, len(askers))
		}
	}
}

func TestSystemCallsThatDoNotPair(t *testing.T) {
	for want, play := range map[string]func(*tape){
		"}sys_read:headless":       func(p *tape) { p.answer(64, unix.SYS_READ, 0) },
		"sys_read{ }sys_read:open": func(p *tape) { p.ask(64, unix.SYS_READ) },
		"sys_read{ }sys_read:unseen }sys_write:headless": func(p *tape) {
			p.ask(64, unix.SYS_READ)
			p.answer(64, unix.SYS_WRITE, 0)
		},
		"i0{ >sys_read{ }sys_read:unseen }i0": func(p *tape) {
			p.enter("i0", 8, outside)
			p.ask(64, unix.SYS_READ)
			p.leave("i0", 8)
		},
		"sys_read{ lost2 }sys_read:unseen }sys_read:headless": func(p *tape) {
			p.ask(64, unix.SYS_READ)
			p.lost(2)
			p.answer(64, unix.SYS_READ, 0)
		},
		"sys_execve{ }sys_execve:unwound": func(p *tape) {
			p.ask(64, unix.SYS_EXECVE)
			p.exec()
			p.answer(64, unix.SYS_EXECVE, 0)
		},
		"sys_fork{ }sys_fork": func(p *tape) {
			p.ask(64, unix.SYS_FORK)
			p.spawn(11, 11)
			p.answer(64, unix.SYS_FORK, 11)
			p.PID, p.TID = 11, 11
			p.answer(64, unix.SYS_FORK, 0)
		},
		"sys_i386_3{ }sys_i386_3 sys_i386_1{ }sys_i386_1:unwound": func(p *tape) {
			p.syscall(idSyscallEntry, unix.PERF_SAMPLE_REGS_ABI_32, 64, 3)
			p.syscall(idSyscallExit, unix.PERF_SAMPLE_REGS_ABI_32, 64, 3)
			p.syscall(idSyscallEntry, unix.PERF_SAMPLE_REGS_ABI_32, 64, 1)
		},
		"n0{ }n0:unseen sys_read{ }sys_read i0{ >n0{ }n0:unseen >sys_read{ }sys_read }i0": func(p *tape) {
			p.enter("n0", 8, outside)
			p.exec()
			p.ask(4, unix.SYS_READ)
			p.answer(4, unix.SYS_READ, 0)
			p.enter("i0", 8, outside)
			p.enter("n0", 64, in("i0"))
			p.ask(32, unix.SYS_READ)
			p.answer(32, unix.SYS_READ, 0)
			p.leave("i0", 8)
		},
	} {
		p := newTape(t)
		p.watchKernel()
		play(p)
		if got := outline(t, p.open(report.Options{})); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestMissingSwitchesMakeTimeUnknown(t *testing.T) {
	for _, switches := range [][]uint64{{switchBlocked}, {switchBlocked, switchPreempted, switchIn}, {switchBlocked, switchIn, switchIn}} {
		p := newTape(t)
		p.watchKernel()
		p.enter("i0", 8, outside)
		for _, misc := range switches {
			p.switched(misc)
		}
		p.leave("i0", 8)
		p.enter("i1", 8, outside)
		p.leave("i1", 8)
		var got []report.OffCPU
		p.must(each(t, p.open(report.Options{}), func(e *report.Event) {
			if e.Type == report.TypeReturn {
				got = append(got, e.Call.OffCPU)
			}
		}))
		if len(got) != 2 || got[0] != (report.OffCPU{Unknown: tick * uint64(len(switches)+1)}) || got[1] != (report.OffCPU{}) {
			t.Errorf("after the switches %x: %+v", switches, got)
		}
	}
}

// Whatever order the records come in, calls must nest, and no part of a time may exceed the whole.
func FuzzWaits(f *testing.F) {
	for seed := range uint64(40) {
		program := make([]byte, 600)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(program)
		f.Add(program)
	}
	f.Fuzz(func(t *testing.T, program []byte) {
		p := newTape(t)
		p.watchKernel()
		p.g, p.top = 0xc000, stackTop-1<<30
		numbers := []int64{unix.SYS_READ, unix.SYS_WRITE, unix.SYS_EXECVE, unix.SYS_EXIT, unix.SYS_FORK, -7}
		for ; len(program) >= 2; program = program[2:] {
			n := uint64(program[1])
			name, below := funcNames[n%uint64(len(funcNames))], 8+n/32*64+n/31%2<<24
			switch program[0] % 16 {
			case 0, 1, 2:
				p.enter(name, below, in(funcNames[n%5]))
			case 3, 4:
				p.leave(name, below)
			case 5:
				p.hit(int(n%sitesPerFunc), name, below, outside, entryOf(name))
			case 6, 7:
				p.ask(below, numbers[n%3*(n%2)], n)
			case 8, 9:
				p.answer(below, numbers[n%3*(n%2)], int64(n)-128)
			case 10:
				p.ask(below, numbers[n%6])
			case 11, 12:
				p.switched([]uint64{switchIn, switchBlocked, switchIn, switchPreempted}[n%4])
			case 13:
				p.PID, p.TID = 10+uint32(n%4/3*3), 10+uint32(n%4)
			case 14:
				[]func(){p.exit, p.exec, func() { p.lost(1) }, func() { p.spawn(13, 13) }, func() { p.spawn(p.PID, 11) }}[n%5]()
			}
		}
		r, err := report.NewReader(bytes.NewReader(p.bytes()), report.Options{})
		p.must(err)
		defer func() { _ = r.Close() }()
		sum := func(o report.OffCPU) uint64 { return o.Blocked + o.Preempted + o.Unknown }
		p.must(each(t, r, func(e *report.Event) {
			_, _ = e.Args(), e.Results()
			if c := e.Call; e.Type == report.TypeReturn && (sum(c.OffCPU) > c.Dur || sum(c.SelfOffCPU) > c.Self) {
				t.Fatalf("%+v", c)
			}
		}))
	})
}
