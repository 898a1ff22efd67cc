package procfs

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// stat is the fields of a task's stat file that follow its name, which may hold any character.
type stat []string

// The fields, as proc_pid_stat(5) numbers them.
const (
	statState      = 3
	statStartStack = 28
)

func readStat(tid int) stat {
	// /proc/TID/stat would be slower: for it, do_task_stat sums over all threads of the process.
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
