// Package procfs reads what /proc and /sys say about processes and the machine.
package procfs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Path returns the path of a task's file. The task may be any thread.
func Path(tid int, name string) string { return "/proc/" + strconv.Itoa(tid) + "/" + name }

// Processes returns the ids of all processes.
func Processes() []int { return numbered("/proc") }

// Threads returns the ids of a process's threads; none if it has ended.
func Threads(pid int) []int { return numbered(Path(pid, "task")) }

func numbered(dir string) []int {
	entries, _ := os.ReadDir(dir)
	var ids []int
	for _, e := range entries {
		if id, err := strconv.Atoi(e.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// Capable reports whether this process has a capability.
func Capable(capability int) bool { return ReadStatus(os.Getpid()).Bit("CapEff", capability) }

// Comm returns a task's name.
func Comm(tid int) string {
	data, _ := os.ReadFile(Path(tid, "comm"))
	return strings.TrimSuffix(string(data), "\n")
}

// LiveThread returns a thread through which to look at a process. Once the main thread has exited,
// its files in /proc are empty.
func LiveThread(pid int) (tid int, ok bool) {
	if ReadStatus(pid).Alive() {
		return pid, true
	}
	for _, tid := range Threads(pid) {
		if ReadStatus(tid).Alive() {
			return tid, true
		}
	}
	return 0, false
}

// Alive reports whether a process has a thread that has not exited.
func Alive(pid int) bool {
	_, ok := LiveThread(pid)
	return ok
}

// Gone reports whether a process has ended and been reaped, so that its id may be used again.
func Gone(pid int) bool { return errors.Is(unix.Kill(pid, 0), unix.ESRCH) }

// Auxiliary returns a value of the vector that the kernel gives a new program, or 0.
func Auxiliary(pid int, key uint64) uint64 {
	for data, _ := os.ReadFile(Path(pid, "auxv")); len(data) >= 16; data = data[16:] {
		if binary.LittleEndian.Uint64(data) == key {
			return binary.LittleEndian.Uint64(data[8:])
		}
	}
	return 0
}

// StackBottom returns the main thread's stack pointer at its exec, or 0.
func StackBottom(pid int) uint64 {
	// /proc/PID/stat would be slower: for it, do_task_stat sums over all threads of the process.
	data, _ := os.ReadFile(Path(pid, "task/"+strconv.Itoa(pid)+"/stat"))
	// The name may hold any character. The fields after it are numbered as in proc_pid_stat(5).
	const state, startStack = 3, 28
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) <= startStack-state {
		return 0
	}
	bottom, _ := strconv.ParseUint(fields[startStack-state], 10, 64)
	return bottom
}
