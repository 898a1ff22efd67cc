package record

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Options say what to record. Each has the syntax of the flag of "gouprobe
// record" that its comment names, and the zero value is that flag's default.
type Options struct {
	// Command is the program to start, with its arguments. Beside PIDs, TIDs or
	// All, its end ends the recording.
	Command []string
	// Stdin, Stdout and Stderr are the command's; nil stands for this process's.
	Stdin, Stdout, Stderr *os.File
	User                  string // --user

	PIDs []int // -p
	TIDs []int // -t
	All  bool  // -a

	Funcs   []string // -f
	Exclude []string // --exclude
	Events  []string // -e
	Objects []string // -x
	Late    string   // --late
	Attach  string   // --attach

	CallGraph string   // --call-graph
	Returns   string   // --returns
	Args      string   // --args
	StringLen int      // --string-len
	DebugDirs []string // --debug-dir

	Output   string        // -o
	RingSize int64         // -m, in bytes
	Compress bool          // -z
	Duration time.Duration // --duration
	MaxSize  int64         // --max-size, in bytes
	KeepLast int64         // --keep-last, in bytes

	// Cancel, once it is closed, makes Start give up before it runs the command.
	Cancel <-chan struct{}

	// Warn is told what is missing from the recording, and Explain how each
	// function is traced. Both may be called from any goroutine. The text is safe to print.
	Warn, Explain func(string)
}

// The values of Options.Late.
const (
	lateHold  = "hold"
	lateWatch = "watch"
	lateOff   = "off"
)

// The values of Options.Attach.
const (
	attachTracefs = "tracefs"
	attachBPF     = "bpf"
)

// minSize is the least that MaxSize and KeepLast may be: the largest record.
const minSize = 64 << 10

// attaches reports whether the target is something other than the command.
func (o *Options) attaches() bool { return o.All || len(o.PIDs)+len(o.TIDs) > 0 }

func (o *Options) cancelled() error {
	select {
	case <-o.Cancel:
		return errors.New("interrupted before the recording began")
	default:
		return nil
	}
}

// normalize fills in the defaults and checks the options.
func (o *Options) normalize() error {
	o.Output, o.CallGraph = cmp.Or(o.Output, "perf.data"), cmp.Or(o.CallGraph, "auto")
	o.Stdin, o.Stderr = cmp.Or(o.Stdin, os.Stdin), cmp.Or(o.Stderr, os.Stderr)
	if o.Output == "-" {
		o.Stdout = cmp.Or(o.Stdout, os.Stderr) // the recording has the real one
	}
	o.Stdout = cmp.Or(o.Stdout, os.Stdout)
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	switch {
	case len(o.Command) == 0 && !o.attaches():
		return errors.New("nothing to trace: give a command after --, or -p PID, or -a")
	case o.All && len(o.PIDs)+len(o.TIDs) > 0 || len(o.PIDs) > 0 && len(o.TIDs) > 0:
		return errors.New("-a, -p and -t exclude each other; give one")
	case o.User != "" && len(o.Command) == 0:
		return errors.New("--user needs a command to run")
	case o.Duration < 0:
		return errors.New("--duration must be positive, as in 10s")
	case o.MaxSize != 0 && o.KeepLast != 0:
		return errors.New("--max-size keeps the first samples and --keep-last the last; give one")
	case o.MaxSize != 0 && o.MaxSize < minSize || o.KeepLast != 0 && o.KeepLast < minSize:
		return errors.New("--max-size and --keep-last must be at least 64K")
	case o.RingSize < 0 || o.RingSize > maxRingSize:
		return errors.New("-m must be between one page and 1G")
	case o.StringLen < 0 || o.StringLen > capture.MaxStringLen:
		return fmt.Errorf("--string-len must be between 1 and %d", capture.MaxStringLen)
	}
	return errors.Join(
		oneOf("--late", &o.Late, lateHold, lateWatch, lateOff),
		oneOf("--attach", &o.Attach, attachTracefs, attachBPF),
		oneOf("--returns", &o.Returns, "auto", "uretprobe", "insn", "none"),
		oneOf("--args", &o.Args, "auto", "regs", "none"),
	)
}

// oneOf checks a choice, whose default is the first.
func oneOf(flag string, value *string, choices ...string) error {
	if *value = cmp.Or(*value, choices[0]); !slices.Contains(choices, *value) {
		return fmt.Errorf("%s %q is not known; choose from %s", flag, *value, strings.Join(choices, ", "))
	}
	return nil
}

func (o *Options) selection() (selection.Options, error) {
	s := selection.Options{
		Funcs: o.Funcs, Exclude: o.Exclude, Events: o.Events, Objects: o.Objects,
		AutoReturns: o.Returns == "auto", MidRun: o.attaches() || o.KeepLast > 0,
		Values: capture.Options{Mode: capture.Mode(o.Args), StringLen: o.StringLen},
	}
	if o.Returns != "auto" && o.Returns != "none" {
		s.Returns = probetab.Returns(o.Returns)
	}
	switch mode, size, sized := strings.Cut(o.CallGraph, ","); {
	case o.CallGraph == "auto":
		s.AutoStack = true
	case o.CallGraph == "none":
	case o.CallGraph == "fp":
		s.Stack.Chain = true
	case mode == "dwarf" && !sized:
		s.Stack.Bytes = selection.DefaultSlice
	case mode == "dwarf":
		n, err := strconv.Atoi(size)
		if err != nil || n < 8 || n > selection.MaxSlice {
			return s, fmt.Errorf("--call-graph dwarf,%q: the size must be between 8 and %d bytes", size, selection.MaxSlice)
		}
		s.Stack.Bytes = n
	default:
		return s, fmt.Errorf("--call-graph %q is not known; choose from auto, fp, dwarf, dwarf,BYTES, none", o.CallGraph)
	}
	return s, nil
}

// identity returns the credentials and the environment of the command.
func (o *Options) identity() (*syscall.Credential, []string, error) {
	env := os.Environ()
	if o.User == "" {
		return nil, env, nil
	}
	u, err := user.Lookup(o.User)
	if err != nil {
		u, err = user.LookupId(o.User)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("--user: /etc/passwd has no user %q", o.User)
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
		return nil, nil, fmt.Errorf("--user %q: %w", o.User, err)
	}
	for name, value := range map[string]string{"HOME=": u.HomeDir, "USER=": u.Username, "LOGNAME=": u.Username} {
		env = slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, name) })
		env = append(env, name+value)
	}
	return c, env, nil
}
