// Package procfs reads what /proc and /sys say about processes and the machine.
package procfs

import (
	"bufio"
	"errors"
	"fmt"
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

// OffersShadowStacks reports whether the CPU and the kernel let a program have shadow stacks.
func OffersShadowStacks() bool {
	f, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return true
	}
	defer func() { _ = f.Close() }()
	for lines := bufio.NewScanner(f); lines.Scan(); {
		if words := strings.Fields(lines.Text()); len(words) > 0 && words[0] == "flags" {
			return slices.Contains(words, "user_shstk") // the first CPU stands for all
		}
	}
	return false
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

// Sysctl returns a number from /proc/sys.
func Sysctl(name string) (int, error) {
	data, err := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(data)))
}

// OnlineCPUs returns the numbers of the CPUs that can run a task.
func OnlineCPUs() ([]int, error) {
	data, err := os.ReadFile("/sys/devices/system/cpu/online")
	if err != nil {
		return nil, fmt.Errorf("cannot list the CPUs: %w; mount sysfs at /sys", err)
	}
	return parseCPUs(strings.TrimSpace(string(data)))
}

func parseCPUs(list string) ([]int, error) {
	var cpus []int
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 16)
		last, errLast := strconv.ParseUint(to, 10, 16)
		if err := errors.Join(errFirst, errLast); err != nil {
			return nil, fmt.Errorf("bad list of CPUs %q: %w", list, err)
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, int(cpu))
		}
	}
	return cpus, nil
}

// Alive reports whether a process has a thread that has not exited.
func Alive(pid int) bool {
	_, ok := LiveThread(pid)
	return ok
}

// Gone reports whether a process has ended and been reaped, so that its id may be used again.
func Gone(pid int) bool { return errors.Is(unix.Kill(pid, 0), unix.ESRCH) }
