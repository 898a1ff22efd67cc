package launch

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Libraries returns the paths of the shared objects that a program loads at
// its start. It asks the program's own loader, as ldd does, which alone knows
// all the rules. The loader runs none of the program's code for that.
func Libraries(loader, program string, c Command, options ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, loader, slices.Concat(options, []string{"--list", program})...)
	cmd.Env, cmd.SysProcAttr = c.Env, &syscall.SysProcAttr{Credential: c.User}
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s could not list the libraries of %s: %w", loader, program, err)
	}
	return parseLibraries(string(out)), err
}

// parseLibraries reads lines of the forms "name => path (0x…)" and "path (0x…)".
func parseLibraries(list string) []string {
	var paths []string
	for line := range strings.Lines(list) {
		end := strings.LastIndex(line, " (0x")
		if end < 0 || line[0] != '\t' {
			continue
		}
		path := line[1:end]
		if _, resolved, ok := strings.Cut(path, " => "); ok {
			path = resolved
		}
		if path != "" && !strings.HasPrefix(path, "linux-vdso.") {
			paths = append(paths, path)
		}
	}
	return paths
}
