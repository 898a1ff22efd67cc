package procfs

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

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
