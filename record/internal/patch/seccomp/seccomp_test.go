package seccomp

import (
	"bytes"
	"encoding/binary"
	"testing"

	"golang.org/x/sys/unix"
)

// verdictFor returns a filter that has a verdict for one system call with one first argument, and allows all else.
func verdictFor(number, first, verdict uint32) Filter {
	const load, equal, done = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	return Filter{
		{Code: load, K: 4}, {Code: equal, K: unix.AUDIT_ARCH_X86_64, Jt: 1}, {Code: done, K: unix.SECCOMP_RET_KILL_PROCESS},
		{Code: load, K: 0}, {Code: equal, K: number, Jf: 3}, {Code: load, K: 16}, {Code: equal, K: first, Jf: 1},
		{Code: done, K: verdict}, {Code: done, K: unix.SECCOMP_RET_ALLOW},
	}
}

func TestVerdicts(t *testing.T) {
	for verdict, want := range map[uint32]bool{
		unix.SECCOMP_RET_ALLOW: true, unix.SECCOMP_RET_LOG: true,
		unix.SECCOMP_RET_KILL_PROCESS: false, unix.SECCOMP_RET_KILL_THREAD: false, unix.SECCOMP_RET_TRAP: false, unix.SECCOMP_RET_ERRNO | 1: false,
	} {
		filters := Filters{verdictFor(unix.SYS_PRCTL, unix.PR_SET_NAME, unix.SECCOMP_RET_TRAP), verdictFor(unix.SYS_PRCTL, unix.PR_GET_NAME, verdict)}
		if filters.AllowRoutines() != want || !filters.AllowInjection() || !filters.AllowReads() {
			t.Errorf("with %#x, routines are allowed: %v", verdict, filters.AllowRoutines())
		}
	}
	if (Filters{nil}).AllowReads() {
		t.Error("a filter that is not known allows something")
	}
}

func FuzzFilter(f *testing.F) {
	seed, _ := binary.Append(nil, binary.LittleEndian, verdictFor(1, 2, 3))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, program []byte) {
		memory, _ := binary.Append(nil, binary.LittleEndian, []uint64{uint64(len(program) / 8), 16})
		filter, err := Read(bytes.NewReader(append(memory, program...)), 0)
		if err == nil && (len(filter) != len(program)/8 || (Filters{filter, nil}).AllowReads()) {
			t.Errorf("%d instructions are read from %d bytes", len(filter), len(program))
		}
	})
}
