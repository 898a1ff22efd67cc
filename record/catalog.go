package record

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/launch"
	"github.com/gouprobe/gouprobe/record/internal/sink"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

// catalog applies the selection to the target's objects as they become known, and has the engine plan each once.
type catalog struct {
	opts     *Options
	selector *selection.Selector
	target   *target.Target
	objects  *target.ObjectCache
	engine   engine.Engine
	sink     *sink.Sink

	named []*objfile.File // by path, with -x
	// unreplaced holds those of named that are still at the paths that the user gave.
	unreplaced map[string]*objfile.File
	planned    map[*objfile.File]bool
	running    []int // the processes that ran before the recording, while their objects are planned
	// unmatched holds the required functions that no traced one has matched so far.
	unmatched []requiredFunc
	traced    []string // the symbols that they may have been meant to match
	found     bool     // some site has been planned
	// unknownProcesses says that processes of which nothing is known may run the traced code.
	unknownProcesses bool
	// loads and execs say what the target's known code can do.
	loads, execs bool
}

func newCatalog(o *Options, required []requiredFunc, selector *selection.Selector, t *target.Target, objects *target.ObjectCache, e engine.Engine, out *sink.Sink) *catalog {
	return &catalog{
		opts: o, selector: selector, target: t, objects: objects, engine: e, sink: out,
		unreplaced: map[string]*objfile.File{}, planned: map[*objfile.File]bool{}, unknownProcesses: o.All, unmatched: required,
	}
}

// first plans the objects that are known before the recording starts. openEnded says that more may join.
func (c *catalog) first() (found engine.Initial, openEnded bool, err error) {
	found.Kernel = c.selector.KernelEvents()
	if !c.selector.NeedsObjects() {
		return found, false, nil
	}
	c.running = c.target.Running()
	defer func() { c.running = nil }()
	for _, path := range c.selector.Paths() {
		f, err := c.objects.OpenPath(path)
		if err != nil {
			return found, false, fmt.Errorf("-x: %w", err)
		}
		c.named, c.unreplaced[path] = append(c.named, f), f
	}
	images, err := c.firstImages()
	if err != nil {
		return found, false, err
	}
	for _, im := range images {
		c.unknownProcesses = c.unknownProcesses || im.Main != images[0].Main
	}
	for _, im := range images {
		if !c.target.All {
			c.observe(im.Program())
			found.NoPtrace = cmp.Or(im.NoPtrace(), found.NoPtrace)
		}
		sites, err := c.plan(im)
		if found.Sites = append(found.Sites, sites...); err != nil {
			return found, false, err
		}
	}
	for _, im := range images {
		sites, err := c.widen(im)
		if found.Sites = append(found.Sites, sites...); err != nil {
			return found, false, err
		}
	}
	for _, f := range c.named {
		if c.planned[f] {
			continue
		}
		sites, err := c.plan(c.imageAround(f))
		if found.Sites = append(found.Sites, sites...); err != nil {
			return found, false, err
		}
	}

	globs := len(c.selector.ObjectGlobs()) > 0
	openEnded = c.opts.Late != engine.LateOff && c.selector.OpenEnded() && (c.target.All && globs || !c.target.All && (c.loads || c.execs))
	return found, openEnded, c.refuseUnmatched(c.problems(), openEnded)
}

// refuseUnmatched returns the errors for names that match nothing. If an object is yet to come that
// may have them, it only tells the user.
func (c *catalog) refuseUnmatched(problems []error, openEnded bool) error {
	if !openEnded || !c.loads && len(c.selector.ObjectGlobs()) == 0 {
		return errors.Join(problems...)
	}
	for _, err := range problems {
		c.sink.Advise(fmt.Sprintf("so far %v (objects that are loaded later are searched too)", err))
	}
	return nil
}

// warnOfReplaced tells, once for each, of the user's paths that have come to name another file.
// Unlike the other methods, it may run while objects are being planned.
func (c *catalog) warnOfReplaced() {
	for path, f := range c.unreplaced {
		if now, err := os.Stat(path); err == nil && !f.Is(now) {
			delete(c.unreplaced, path)
			c.sink.Warn(names.Escape(path) + " has been replaced by another file, which is not traced wherever it is started or loaded; " +
				"to trace it, record again")
		}
	}
}

// problems returns what is wrong with the selection so far.
func (c *catalog) problems() []error {
	if o := c.opts; o.Syscalls && !o.narrows() && len(o.Objects) == 0 {
		return nil // even a program without symbols makes system calls
	}
	errs := c.selector.Unmatched(c.objects.Files())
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
	programs := slices.DeleteFunc(slices.Clone(c.objects.Files()), func(f *objfile.File) bool {
		return c.planned[f] || !f.IsProgram() || selection.System(f.Path) ||
			slices.Contains([]string{"/usr/bin", "/usr/sbin", "/bin", "/sbin"}, filepath.Dir(f.Path))
	})
	return programs[:min(len(programs), 3)]
}

func (c *catalog) firstImages() ([]*target.Image, error) {
	switch {
	case c.target.All && len(c.opts.Objects) == 0 && c.target.Command == nil:
		return nil, errors.New("-a needs -x to say in which program or library to look")
	case c.target.Launching() || c.target.All && len(c.opts.Objects) == 0:
		im, err := c.commandImage(c.target.Command)
		return []*target.Image{im}, err
	case c.target.All && len(c.selector.ObjectGlobs()) == 0:
		return nil, nil
	}
	var images []*target.Image
	for _, pid := range c.target.Running() {
		tid, _ := procfs.LiveThread(pid)
		im, err := c.objects.ImageOfTask(tid, selection.Main)
		if err == nil && pid != os.Getpid() {
			images = append(images, im)
		} else if !c.target.All {
			return nil, err
		}
	}
	return images, nil
}

func (c *catalog) commandImage(command *launch.Command) (*target.Image, error) {
	main, err := c.objects.OpenPath(command.Path)
	var script *objfile.ScriptError
	switch {
	case err == nil:
		return c.objects.ImageOfCommand(main, *command), nil
	case len(c.opts.Objects) == 0 && errors.As(err, &script):
		return nil, fmt.Errorf("%q is a script, run by %q, and has no functions of its own; "+
			"name the program or library to trace with -x", command.Path, script.Interpreter)
	case len(c.opts.Objects) == 0:
		return nil, err
	}
	// Whatever the command is, it may start the objects that were asked for.
	c.execs, c.unknownProcesses = true, true
	if errors.As(err, &script) {
		if main, err = c.objects.OpenPath(script.Interpreter); err == nil {
			return c.objects.ImageOfProgram(main, selection.Main, *command), nil
		}
	}
	return &target.Image{}, nil
}

// imageAround returns what can be known of the processes that will map a named file.
func (c *catalog) imageAround(f *objfile.File) *target.Image {
	if !f.IsProgram() {
		c.unknownProcesses = true
		return &target.Image{Objects: []*objfile.File{f}}
	}
	for _, pid := range c.target.Running() {
		// One that runs already shows its libraries, also in another mount namespace.
		if exe, err := os.Stat(procfs.Path(pid, "exe")); err == nil && f.Is(exe) {
			if im, err := c.objects.ImageOfTask(pid, selection.Execed); err == nil && im.Main == f {
				return im
			}
		}
	}
	command := launch.Command{Env: os.Environ()}
	if c.target.Command != nil {
		command = *c.target.Command
	}
	return c.objects.ImageOfProgram(f, selection.Execed, command)
}

// observe notes what a process of the target is able to do.
func (c *catalog) observe(program *survey.Program) {
	c.loads = c.loads || program.LoadsCode()
	c.execs = c.execs || program.Execs()
	c.unknownProcesses = c.unknownProcesses || c.execs
}

// plan returns the sites of the image's selected objects that have none yet.
func (c *catalog) plan(im *target.Image) ([]engine.Sites, error) {
	var wanted []*objfile.File
	for _, f := range im.Objects {
		// Wants is asked in any case, so that it sees its globs match.
		if (c.selector.Wants(f, im.RoleOf(f)) || slices.Contains(c.named, f)) && !c.planned[f] {
			wanted = append(wanted, f)
		}
	}
	if len(wanted) > 0 && im.Incomplete != nil {
		c.sink.Advise(names.Escape(im.Incomplete.Error()) + "; libraries may be missing from the trace")
	}
	return c.planAll(wanted, im)
}

// widen returns the sites of the image's system libraries, for the markers and the functions that only those have.
func (c *catalog) widen(im *target.Image) ([]engine.Sites, error) {
	var wanted []*objfile.File
	for _, f := range im.Objects {
		if c.planned[f] || f == im.Main {
			continue
		}
		globs, selected := c.selector.Widen(f)
		if selected {
			wanted = append(wanted, f)
		}
		if len(globs) > 0 {
			c.opts.Inform(names.Escape(fmt.Sprintf("the program has no match for %s, so it is traced in %s", strings.Join(flagWords("-f", globs), " "), f.Path)))
		}
	}
	return c.planAll(wanted, im)
}

func (c *catalog) planAll(wanted []*objfile.File, im *target.Image) (all []engine.Sites, err error) {
	for _, f := range wanted {
		sites, err := c.planObject(f, im)
		if err != nil {
			return all, err
		}
		if sites.Len() > 0 {
			all, c.found = append(all, sites), true
		}
	}
	return all, nil
}

func (c *catalog) planObject(f *objfile.File, im *target.Image) (engine.Sites, error) {
	c.planned[f] = true
	code := im.Program().Code(f)
	for _, pid := range c.running {
		code.Alter(target.AlteredCode(f, pid)...)
	}
	choice, err := c.selector.Choose(code)
	if err != nil {
		return nil, err
	}
	choice.ChooseImports(im.RoleOf(f), im.Libraries())
	sites := c.engine.Plan(engine.Object{Choice: choice, Image: im, UnknownProcesses: c.unknownProcesses})
	outcome, err := choice.Conclude()
	if err == nil {
		c.tell(outcome, sites)
		c.matchRequired(choice)
	}
	return sites, err
}
