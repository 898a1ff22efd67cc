package patch

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// The functions here say why a program must be left as it is.

var errPrivileged = errors.New("it gains privileges when it starts, which it would not under ptrace")

// losesPrivileges reports whether an exec of a file gives fewer privileges under this tracer
// than otherwise (cap_bprm_creds_from_file).
func losesPrivileges(path string) bool {
	var st unix.Stat_t
	if procfs.Capable(unix.CAP_SYS_PTRACE) || unix.Stat(path, &st) != nil {
		return false
	}
	_, noCapabilities := unix.Getxattr(path, "security.capability", nil)
	const setGID = unix.S_ISGID | unix.S_IXGRP
	return noCapabilities == nil ||
		st.Mode&unix.S_ISUID != 0 && int(st.Uid) != os.Geteuid() || st.Mode&setGID == setGID && int(st.Gid) != os.Getegid()
}

// whyUnpatchable returns why the routines cannot run in a process that has an object, or "".
func whyUnpatchable(path string, h survey.Habits, tsc bool) string {
	switch path = names.Escape(path); {
	case h.SetsGS:
		return path + " uses the register gs, which the patches need"
	case h.ForbidsTSC, h.MaySandbox && !tsc:
		return path + " may forbid reading the clock"
	}
	return ""
}

var errFilter = errors.New("its seccomp filter forbids a system call that patching takes")

// explainPtrace says why a process cannot be stopped. A child is one that the recorder has started.
func explainPtrace(pid int, child bool, err error) error {
	if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.ENOSYS) {
		return err
	}
	for _, tid := range procfs.Threads(pid) {
		if tracer := procfs.ReadStatus(tid).Int("TracerPid"); tracer != 0 && procfs.ReadStatus(tracer).Int("Tgid") != os.Getpid() {
			return fmt.Errorf("it is under a debugger (%s, pid %d), and patching needs ptrace; detach that first", names.Escape(procfs.Comm(tracer)), tracer)
		}
	}
	var st unix.Stat_t
	scope, _ := procfs.Sysctl("kernel/yama/ptrace_scope")
	switch privileged := procfs.Capable(unix.CAP_SYS_PTRACE); {
	case scope == 3 || scope == 2 && !privileged:
		return fmt.Errorf("patching needs ptrace, which kernel.yama.ptrace_scope=%d forbids; it must be 0 or 1", scope)
	case privileged:
	case unix.Stat(procfs.Path(pid, "mem"), &st) == nil && int(st.Uid) != os.Geteuid(): // root owns it unless it is dumpable (task_dump_owner)
		return errors.New("it is another user's, is set-user-id or has made itself not dumpable, so only root may patch it; run with sudo")
	case scope == 1 && !child:
		return errors.New("kernel.yama.ptrace_scope=1 lets only root patch a process that it has not started; run with sudo, or set that to 0")
	}
	return fmt.Errorf("patching needs ptrace, which a seccomp filter or a security module forbids (%w); allow it", err)
}
