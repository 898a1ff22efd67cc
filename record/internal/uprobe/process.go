package uprobe

import (
	"cmp"
	"os"
	"regexp"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

// noUretprobes returns why no uretprobe is safe in the processes that run an object, whatever its code, or "".
func (e *Engine) noUretprobes(o engine.Object) string {
	im, program := o.Image, o.Image.Program()
	if im.Incomplete != nil {
		return "not all of the program's libraries are known"
	}
	status := procfs.ReadStatus(cmp.Or(im.Task, os.Getpid())) // a command inherits seccomp filters
	switch why := program.SignalHandlers(); {
	case why != "":
		return why
	case o.UnknownProcesses:
		return "other programs may run this code, and nothing is known of them"
	case im.Task != 0 && status.CatchesSignals():
		return "the process has a signal handler, which may interrupt any function"
	case e.shadowStacks(im) == plan.ShadowOn:
		return "the process has shadow stacks, which some kernels do not keep in step with a uretprobe"
	case (status.Int("Seccomp") != 0 || program.Imports("prctl")) && e.seccompKills():
		return "on this kernel a seccomp filter would kill the program at a uretprobe"
	}
	return ""
}

// shadowStacks says whether the image's process has them. glibc turns them on at the start, if a tunable asks for it.
func (e *Engine) shadowStacks(im *target.Image) plan.ShadowStacks {
	switch {
	case !e.offersShadowStacks():
		return plan.ShadowOff
	case im.Task != 0 && procfs.ReadStatus(im.Task).ShadowStack(), im.Task == 0 && asksForShadowStacks(os.Getenv("GLIBC_TUNABLES")):
		return plan.ShadowOn
	}
	return plan.ShadowPossible
}

func asksForShadowStacks(tunables string) bool {
	return regexp.MustCompile(`hwcaps=([^:]*,)?SHSTK|x86_shstk=(on|permissive)`).MatchString(tunables)
}
