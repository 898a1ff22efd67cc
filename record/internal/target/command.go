package target

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// findCommand returns how to start the command of the options.
func findCommand(o Options) (*launch.Command, error) {
	path, err := exec.LookPath(o.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		hint := ""
		if _, statErr := os.Stat(o.Command[0]); statErr == nil && errors.Is(err, exec.ErrNotFound) {
			hint = "; for the file in this folder, write ./ before its name"
		}
		return nil, fmt.Errorf("cannot run %q: %w%s", o.Command[0], errors.Unwrap(err), hint)
	}
	c := &launch.Command{Path: path, Args: o.Command, Stdio: o.Stdio}
	c.User, c.Env, err = identity(o.User)
	return c, err
}

// identity returns the credentials and the environment of a user, or this process's for "".
func identity(name string) (*syscall.Credential, []string, error) {
	env := os.Environ()
	if name == "" {
		return nil, env, nil
	}
	u, err := user.Lookup(name)
	if err != nil {
		u, err = user.LookupId(name)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("--user: /etc/passwd has no user %q", name)
	}
	number := func(text string) uint32 {
		n, parseErr := strconv.ParseUint(text, 10, 32)
		err = errors.Join(err, parseErr)
		return uint32(n)
	}
	c := &syscall.Credential{Uid: number(u.Uid), Gid: number(u.Gid)}
	groups, _ := u.GroupIds() // without /etc/group the user has no further groups
	for _, g := range groups {
		c.Groups = append(c.Groups, number(g))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("--user %q: %w", name, err)
	}
	for prefix, value := range map[string]string{"HOME=": u.HomeDir, "USER=": u.Username, "LOGNAME=": u.Username} {
		env = slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, prefix) })
		env = append(env, prefix+value)
	}
	return c, env, nil
}
