package record

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
	"github.com/gouprobe/gouprobe/record/internal/codewatch"
	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// catalog applies the selection to the target's objects as they become known.
type catalog struct {
	shelf
	opts     *Options
	selector *selection.Selector
	named    []*objfile.File // by path, with -x
	planned  map[*objfile.File]bool
	running  []int // the processes that ran before the recording, while their objects are planned
	found    bool  // some site has been planned
	// strangers says that processes of which nothing is known may run the traced code.
	strangers bool
	// loads and execs say what the target's known code can do.
	loads, execs bool
	// shunsPtrace is why the target must not be traced with ptrace, or "".
	shunsPtrace   string
	seccompDanger func() bool
	// hasShadowStacks says whether the machine offers them.
	hasShadowStacks func() bool
}

func newCatalog(selector *selection.Selector, o *Options) *catalog {
	return &catalog{
		shelf: shelf{
			debugDirs: o.DebugDirs,
			byInode:   map[[2]uint64]*objfile.File{}, byMapping: map[procfs.FileID]*objfile.File{},
		},
		opts: o, selector: selector, planned: map[*objfile.File]bool{},
		strangers: o.All, seccompDanger: sync.OnceValue(launch.SeccompSeesUretprobes),
		hasShadowStacks: sync.OnceValue(procfs.OffersShadowStacks),
	}
}

// findings are the sites that are known before the recording starts.
type findings struct {
	sets []*selection.Set
	// openEnded says that more objects may join.
	openEnded bool
}

func (c *catalog) first(t *target) (findings, error) {
	var found findings
	if !c.selector.NeedsObjects() {
		return found, nil
	}
	c.running = t.running()
	defer func() { c.running = nil }()
	for _, path := range c.selector.Paths() {
		f, err := c.openPath(path)
		if err != nil {
			return found, fmt.Errorf("-x: %w", err)
		}
		c.named = append(c.named, f)
	}
	images, err := c.firstImages(t)
	if err != nil {
		return found, err
	}
	for _, im := range images {
		c.strangers = c.strangers || im.main != images[0].main
	}
	for _, im := range images {
		c.observe(im)
		sets, err := c.plan(im)
		if found.sets = append(found.sets, sets...); err != nil {
			return found, err
		}
	}
	for _, f := range c.named {
		if c.planned[f] {
			continue
		}
		sets, err := c.plan(c.imageAround(f, t))
		if found.sets = append(found.sets, sets...); err != nil {
			return found, err
		}
	}

	globs := len(c.selector.ObjectGlobs()) > 0
	found.openEnded = c.opts.Late != lateOff && c.selector.OpenEnded() && (t.all && globs || !t.all && (c.loads || c.execs))
	// A name that matches nothing is a mistake, unless an object is yet to come that may have it.
	problems := c.problems()
	if !found.openEnded || !c.loads && !globs {
		return found, errors.Join(problems...)
	}
	for _, err := range problems {
		c.opts.Warn(fmt.Sprintf("so far %v (objects that are loaded later are searched too)", err))
	}
	return found, nil
}

// namedPaths returns the files that the user gave by path.
func (c *catalog) namedPaths() map[string]*objfile.File {
	paths := map[string]*objfile.File{}
	for i, f := range c.named {
		paths[c.selector.Paths()[i]] = f
	}
	return paths
}

// problems returns what is wrong with the selection so far.
func (c *catalog) problems() []error {
	errs := c.selector.Unmatched(c.files)
	if len(errs) == 0 && !c.found {
		errs = append(errs, errors.New("nothing to trace: all that matches is excluded or cannot be probed"))
	}
	return errs
}

// overlooked returns a few of the user's own programs that the default selection
// has left out, as in "record -- env A=1 ./app".
func (c *catalog) overlooked() []*objfile.File {
	if len(c.opts.Objects) > 0 {
		return nil
	}
	programs := slices.DeleteFunc(slices.Clone(c.files), func(f *objfile.File) bool {
		return c.planned[f] || !isProgram(f) || selection.System(f.Path) ||
			slices.Contains([]string{"/usr/bin", "/usr/sbin", "/bin", "/sbin"}, filepath.Dir(f.Path))
	})
	return programs[:min(len(programs), 3)]
}

func (c *catalog) firstImages(t *target) ([]*image, error) {
	switch {
	case t.all && len(c.opts.Objects) == 0 && t.command == nil:
		return nil, errors.New("-a needs -x to say in which program or library to look")
	case t.waiting || t.all && len(c.opts.Objects) == 0:
		im, err := c.commandImage(t.command)
		return []*image{im}, err
	case t.all && len(c.selector.ObjectGlobs()) == 0:
		return nil, nil
	}
	var images []*image
	for _, pid := range t.running() {
		tid, _ := procfs.LiveThread(pid)
		im, err := c.ofTask(tid, selection.Main)
		if err == nil && pid != os.Getpid() {
			images = append(images, im)
		} else if !t.all {
			return nil, err
		}
	}
	return images, nil
}

func (c *catalog) commandImage(command *launch.Command) (*image, error) {
	main, err := c.openPath(command.Path)
	var script *objfile.ScriptError
	switch {
	case err == nil:
		return c.ofProgram(main, selection.Main, *command), nil
	case len(c.opts.Objects) == 0 && errors.As(err, &script):
		return nil, fmt.Errorf("%q is a script, run by %q, and has no functions of its own; "+
			"name the program or library to trace with -x", command.Path, script.Interpreter)
	case len(c.opts.Objects) == 0:
		return nil, err
	}
	// Whatever the command is, it may start the objects that were asked for.
	c.execs, c.strangers = true, true
	if errors.As(err, &script) {
		if main, err = c.openPath(script.Interpreter); err == nil {
			return c.ofProgram(main, selection.Main, *command), nil
		}
	}
	return &image{}, nil
}

// imageAround returns what can be known of the processes that will map a named file.
func (c *catalog) imageAround(f *objfile.File, t *target) *image {
	if !isProgram(f) {
		c.strangers = true
		return &image{objects: []*objfile.File{f}}
	}
	for _, pid := range t.running() {
		// One that runs already shows its libraries, also in another mount namespace.
		if exe, err := os.Stat(procfs.Path(pid, "exe")); err == nil && f.Is(exe) {
			if im, err := c.ofTask(pid, selection.Execed); err == nil && im.main == f {
				return im
			}
		}
	}
	command := launch.Command{Env: os.Environ()}
	if t.command != nil {
		command = *t.command
	}
	return c.ofProgram(f, selection.Execed, command)
}

// observe notes what a process of the target is able to do.
func (c *catalog) observe(im *image) {
	if c.opts.All {
		return
	}
	program := im.program()
	c.loads = c.loads || program.LoadsCode()
	c.execs = c.execs || program.Execs()
	c.strangers = c.strangers || c.execs
	if im.main == nil {
		return
	}
	for _, name := range []string{"__asan_init", "__lsan_init"} {
		if _, ok := im.main.Lookup(name); ok || program.Imports(name) {
			c.shunsPtrace = "LeakSanitizer does not work under ptrace"
		}
	}
	if slices.ContainsFunc(im.main.Needed(), func(lib string) bool { return strings.HasPrefix(lib, "liblsan.") }) {
		c.shunsPtrace = "LeakSanitizer does not work under ptrace"
	}
	if slices.Contains(im.main.Imports(), "ptrace") {
		c.shunsPtrace = "the program uses ptrace itself"
	}
}

// plan returns the sites of the image's selected objects that have none yet.
func (c *catalog) plan(im *image) ([]*selection.Set, error) {
	var sets []*selection.Set
	var program *plan.Program
	for _, f := range im.objects {
		// Wants is asked in any case, so that it sees its globs match.
		if wanted := c.selector.Wants(f, im.roleOf(f)) || slices.Contains(c.named, f); !wanted || c.planned[f] {
			continue
		}
		c.planned[f] = true
		if program == nil {
			program = im.program()
			c.selector.NoUretprobes = c.dangerTo(im, program)
		}
		planner := program.Planner(f)
		planner.Shadow = c.shadowStacks(im)
		for _, pid := range c.running {
			planner.Alter(codewatch.Alterations(f, pid)...)
		}
		set, err := c.selector.Select(f, program)
		if err != nil {
			return sets, err
		}
		c.tell(set)
		if len(set.Probes) > 0 {
			sets, c.found = append(sets, set), true
		}
	}
	return sets, nil
}

// dangerTo returns why no uretprobe is safe in a process, whatever its code, or "".
func (c *catalog) dangerTo(im *image, program *plan.Program) string {
	if im.incomplete != nil {
		c.opts.Warn(names.Escape(im.incomplete.Error()) + "; libraries may be missing from the trace")
		return "not all of the program's libraries are known"
	}
	status := procfs.ReadStatus(cmp.Or(im.task, os.Getpid())) // a command inherits seccomp filters
	switch why := program.SignalHandlers(); {
	case why != "":
		return why
	case c.strangers:
		return "other programs may run this code, and nothing is known of them"
	case im.task != 0 && status.CatchesSignals():
		return "the process has a signal handler, which may interrupt any function"
	case c.shadowStacks(im) == plan.ShadowOn:
		return "the process has shadow stacks, which some kernels do not keep in step with a uretprobe"
	case (status.Int("Seccomp") != 0 || program.Imports("prctl")) && c.seccompDanger():
		return "on this kernel a seccomp filter would kill the program at a uretprobe"
	}
	return ""
}

// shadowStacks says whether the image's process has them. glibc turns them on at the start, if a tunable asks for it.
func (c *catalog) shadowStacks(im *image) plan.ShadowStacks {
	switch {
	case !c.hasShadowStacks():
		return plan.ShadowOff
	case im.task != 0 && procfs.ReadStatus(im.task).ShadowStack(), im.task == 0 && asksForShadowStacks(os.Getenv("GLIBC_TUNABLES")):
		return plan.ShadowOn
	}
	return plan.ShadowPossible
}

func asksForShadowStacks(tunables string) bool {
	return regexp.MustCompile(`hwcaps=([^:]*,)?SHSTK|x86_shstk=(on|permissive)`).MatchString(tunables)
}
