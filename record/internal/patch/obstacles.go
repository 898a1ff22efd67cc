package patch

import (
	"errors"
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

// whyIntolerant returns why the routines cannot run in a process that has an object, or "".
func whyIntolerant(path string, h survey.Habits, tsc bool) string {
	switch path = names.Escape(path); {
	case h.SetsGS:
		return path + " uses the register gs, which the patches need"
	case h.ForbidsTSC, h.MaySandbox && !tsc:
		return path + " may forbid reading the clock"
	}
	return ""
}

// whyConfined returns why a process cannot be made to attach the rings, or "".
func whyConfined(pid int) string {
	theirs, _ := os.Readlink(procfs.Path(pid, "ns/ipc"))
	ours, _ := os.Readlink("/proc/self/ns/ipc")
	switch {
	case theirs != ours:
		return "it is in another IPC namespace, so it cannot share memory with the recorder"
	case procfs.ReadStatus(pid).Int("Seccomp_filters") > procfs.ReadStatus(os.Getpid()).Int("Seccomp_filters"):
		return "it has inherited a seccomp filter, which may forbid what patching takes"
	}
	return ""
}
