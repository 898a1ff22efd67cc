package procfs

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
)

// stat is the fields of a task's stat file that follow its name, which may hold any character.
type stat []string

// The fields, as proc_pid_stat(5) numbers them.
const (
	statState      = 3
	statFlags      = 9
	statStartStack = 28
)

func readStat(tid int) stat {
	// The file of /proc/TID itself sums up the whole process, at a cost for each of its threads.
	data, _ := os.ReadFile(Path(tid, "task/"+strconv.Itoa(tid)+"/stat"))
	return strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
}

func (s stat) text(field int) string {
	if field -= statState; field < len(s) {
		return s[field]
	}
	return ""
}

func (s stat) number(field int) uint64 {
	n, _ := strconv.ParseUint(s.text(field), 10, 64)
	return n
}

// StackBottom returns the main thread's stack pointer at its exec, or 0.
func StackBottom(pid int) uint64 { return readStat(pid).number(statStartStack) }

// Exiting reports whether a task has begun its exit and may still have perf events.
func Exiting(tid int) bool {
	const pfExiting = 4
	s := readStat(tid)
	state := s.text(statState)
	if s.number(statFlags)&pfExiting == 0 || state == "Z" || state == "X" {
		return false
	}
	// A pid namespace's init waits here for all its processes, for however long,
	// and past the point where it had events.
	waitsIn, _ := os.ReadFile(Path(tid, "wchan"))
	return state != "S" || !slices.Contains([]string{"do_wait", "zap_pid_ns_processes"}, string(waitsIn))
}
