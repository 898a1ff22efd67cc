package uprobe

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

const (
	rootRemedy       = "run it with sudo"
	lockRemedy       = `raise "ulimit -l" or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK`
	descriptorRemedy = `raise "ulimit -Hn", or trace fewer threads with -t`
)

// tracefsRemedy says how to get past an error of tracefs.
func tracefsRemedy(err error) string {
	switch {
	case errors.Is(err, tracefs.ErrUnsupported) || errors.Is(err, unix.ENOSYS):
		return "Use Linux 5.10 or later, built with CONFIG_UPROBE_EVENTS."
	case errors.Is(err, unix.EMFILE):
		return "Too few descriptors: " + descriptorRemedy + "."
	case os.Geteuid() != 0:
		return "Only root may define probes: " + rootRemedy + `. "gouprobe doctor" shows how to do without.`
	case !procfs.Capable(unix.CAP_SYS_ADMIN):
		return "In a container, mount the host's /sys/kernel/tracing read-write, or grant CAP_SYS_ADMIN."
	}
	return "Kernel lockdown or a security module may forbid tracing; see dmesg and /sys/kernel/security/lockdown."
}

// explainTracefs adds the remedy to an error of tracefs.
func explainTracefs(err error) error { return fmt.Errorf("%w\n%s", err, tracefsRemedy(err)) }

// perfRemedy says how to get past a denied perf_event_open.
func perfRemedy() string {
	level, _ := procfs.Sysctl("kernel.perf_event_paranoid")
	switch {
	case !privileged():
		return fmt.Sprintf("With kernel.perf_event_paranoid at %d this needs CAP_PERFMON: %s, "+
			"or grant it with \"setcap cap_perfmon+ep\".", level, rootRemedy)
	case level > 2 && !procfs.Capable(unix.CAP_SYS_ADMIN):
		return fmt.Sprintf("With kernel.perf_event_paranoid at %d some kernels demand CAP_SYS_ADMIN: %s, or lower it to 2.", level, rootRemedy)
	}
	return "A seccomp filter (as in containers), kernel lockdown or a security module forbids perf_event_open."
}

// errKernelRefuses is ENOTSUPP, which is internal to the kernel and has no text.
const errKernelRefuses = syscall.Errno(524)

// explainOpen adds the remedy to an error of perf_event_open.
func explainOpen(err error, threads, cpus int) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%w\n%s", err, perfRemedy())
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w\nEach event needs a descriptor for each of %d threads and %d CPUs, and the limit is %d: %s",
			err, threads, cpus, descriptorLimit(), descriptorRemedy)
	case errors.Is(err, errKernelRefuses):
		return fmt.Errorf("%w\nThe kernel refuses to probe one of the instructions; narrow the selection with -f or --exclude", err)
	}
	return err
}

func descriptorLimit() uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return limit.Cur
}

// raiseDescriptorLimit takes as many descriptors as this process may. Go has
// raised the soft limit to the hard one already, and CAP_SYS_RESOURCE can raise that.
func raiseDescriptorLimit() {
	most, err := procfs.Sysctl("fs.nr_open")
	if wanted := uint64(min(most, 1<<20)); err == nil && descriptorLimit() < wanted {
		_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: wanted, Max: wanted})
	}
}

func privileged() bool { return procfs.Capable(unix.CAP_PERFMON) || procfs.Capable(unix.CAP_SYS_ADMIN) }
