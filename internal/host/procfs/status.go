package procfs

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// Status is a task's status file.
type Status string

// ReadStatus returns a task's status, which is empty if there is no such task.
func ReadStatus(tid int) Status {
	data, _ := os.ReadFile(Path(tid, "status"))
	return Status(data)
}

// Text returns one field.
func (s Status) Text(key string) string {
	_, rest, _ := strings.Cut("\n"+string(s), "\n"+key+":\t")
	text, _, _ := strings.Cut(rest, "\n")
	return text
}

// Int returns a decimal field, or 0.
func (s Status) Int(key string) int {
	n, _ := strconv.Atoi(s.Text(key))
	return n
}

// IDs returns the task's id in each PID namespace, from that of /proc down to its own.
func (s Status) IDs() (ids []int) {
	for field := range strings.FieldsSeq(s.Text("NSpid")) {
		id, _ := strconv.Atoi(field)
		ids = append(ids, id)
	}
	if len(ids) == 0 && s != "" {
		return []int{s.Int("Pid")}
	}
	return ids
}

// Bit reports whether a bit of a mask, such as CapEff, is set.
func (s Status) Bit(key string, bit int) bool {
	mask, _ := strconv.ParseUint(s.Text(key), 16, 64)
	return mask>>bit&1 != 0
}

// Alive reports whether the task exists and has not exited.
func (s Status) Alive() bool {
	state := s.Text("State")
	return state != "" && state[0] != 'Z' && state[0] != 'X'
}

// CatchesSignals reports whether the process has a handler for any signal but the two that glibc keeps for itself.
func (s Status) CatchesSignals() bool {
	const glibcs = 3 << 31
	mask, _ := strconv.ParseUint(s.Text("SigCgt"), 16, 64)
	return mask&^glibcs != 0
}

// ShadowStack reports whether the task runs with a shadow stack.
func (s Status) ShadowStack() bool {
	return slices.Contains(strings.Fields(s.Text("x86_Thread_features")), "shstk")
}
