package uprobe

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	seccompName = "gouprobe:seccomp"
	// sysUretprobe is the system call by which newer kernels' trampoline reports a return.
	sysUretprobe = 335
)

// The trials are this program, run again under seccompName.
func init() {
	if len(os.Args) == 1 && os.Args[0] == seccompName {
		trySeccomp()
	}
}

// seccompSeesUretprobes reports whether a seccomp allow-list would kill a
// process at its first uretprobe, as on Linux 6.11 to 6.13.2. It tries, in
// processes of its own, and says yes if it cannot tell.
//
// Outside a trampoline the system call raises SIGILL. So it exists if a bare
// trial dies, and seccomp lets it pass if a filtered trial dies too.
func seccompSeesUretprobes() bool {
	died := func(env string) (died, known bool) {
		cmd := exec.Command("/proc/self/exe")
		cmd.Args, cmd.Env = []string{seccompName}, []string{env}
		var exit *exec.ExitError
		if !errors.As(cmd.Run(), &exit) {
			return false, false
		}
		return exit.ExitCode() == exitDied, exit.ExitCode() == exitDied || exit.ExitCode() == exitSurvived
	}
	if passes, _ := died("FILTER=1"); passes {
		return false
	}
	exists, known := died("FILTER=")
	return exists || !known
}

const (
	exitSurvived = 42
	exitDied     = 2 // how the Go runtime ends on SIGILL
)

func trySeccomp() {
	if filtered, _ := syscall.Getenv("FILTER"); filtered != "" {
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: sysUretprobe, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EDOM)},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		}
		program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		// Where this fails there is no seccomp, and the call rightly goes through.
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program)))
		runtime.KeepAlive(program)
	}
	_, _, _ = unix.RawSyscall(sysUretprobe, 0, 0, 0)
	syscall.Exit(exitSurvived)
}
