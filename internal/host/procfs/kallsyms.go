package procfs

import (
	"bufio"
	"os"
	"strconv"
	"strings"
)

// KernelSymbol is a line of /proc/kallsyms.
type KernelSymbol struct {
	Name     string
	Addr     uint64 // 0 if it is hidden from this user
	Code     bool
	InModule bool
}

// KernelSymbols yields the running kernel's symbols; none if it keeps no list.
func KernelSymbols(yield func(KernelSymbol) bool) {
	f, err := os.Open("/proc/kallsyms")
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	for lines := bufio.NewScanner(f); lines.Scan(); {
		if s, ok := parseKernelSymbol(lines.Text()); ok && !yield(s) {
			return
		}
	}
}

func parseKernelSymbol(line string) (KernelSymbol, bool) {
	fields := strings.Fields(line) // address, type, name, [module]
	if len(fields) < 3 {
		return KernelSymbol{}, false
	}
	at, err := strconv.ParseUint(fields[0], 16, 64)
	return KernelSymbol{Name: fields[2], Addr: at, Code: strings.ContainsAny(fields[1], "tTwW"), InModule: len(fields) > 3}, err == nil
}

// KernelText returns the address of the kernel's code, or 0 if it is hidden.
func KernelText() uint64 {
	for s := range KernelSymbols {
		if s.Name == "_text" {
			return s.Addr
		}
	}
	return 0
}

// KernelFunctions returns the names in the kernel's code.
func KernelFunctions() []string {
	var functions []string
	for s := range KernelSymbols {
		if s.Code {
			functions = append(functions, s.Name)
		}
	}
	return functions
}
