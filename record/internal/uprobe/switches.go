package uprobe

import (
	"errors"
	"fmt"
	"os"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/engine"
)

// switchEvent returns the event for which the kernel writes a record whenever a thread leaves a CPU or gets one.
// The records share the ring of the samples, so that a loss of either is seen as one of both.
func switchEvent() *perfEvent {
	e := &perfEvent{name: probetab.SwitchEvent, attr: baseAttr(perf.SoftwareEvent, perfdata.ConfigDummy), startsFirst: true}
	// Without the kernel it takes no privileges (perf_allow_kernel), and perf_event_switch_match asks for nothing more.
	o := &e.attr.Options
	o.ContextSwitch, o.ExcludeKernel, o.ExcludeHypervisor = true, true, true
	return e
}

// ForSwitches returns an engine that records nothing but context switches, beside the patch
// engine. It does without tracefs and privileges, and can have no sites.
func ForSwitches(env engine.Env) *Engine {
	raiseDescriptorLimit()
	env.Late = engine.LateOff
	return &Engine{env: env}
}

// SwitchesAllowed returns why this process cannot record the context switches of
// its user's threads, or nil. The error's first line is the cause, and the rest the remedy.
func SwitchesAllowed() error {
	event, err := perf.Open(&switchEvent().attr, os.Getpid(), perf.AnyCPU, nil)
	if err == nil {
		return event.Close()
	}
	level, unknown := procfs.Sysctl("kernel.perf_event_paranoid")
	return fmt.Errorf("%w\n%s", err, switchRemedy(err, level, unknown == nil))
}

// switchRemedy says how to get past the error of opening the event. Without perf events, a kernel has no level of paranoia.
func switchRemedy(err error, level int, hasLevel bool) string {
	switch {
	case errors.Is(err, unix.EMFILE):
		return "Too few descriptors: " + descriptorRemedy + "."
	case !hasLevel:
		return "Use a kernel that is built with CONFIG_PERF_EVENTS."
	case level > 2 && errors.Is(err, unix.EACCES):
		return fmt.Sprintf("kernel.perf_event_paranoid is %d: lower it to 2, or %s.", level, rootRemedy)
	}
	return "A seccomp filter (as in containers) or a security module forbids perf_event_open: allow that system call, " +
		"as Docker does with --cap-add PERFMON."
}

// CheckSwitches is the finding on --off-cpu, which is the same for both engines.
func CheckSwitches() engine.Finding {
	if SwitchesAllowed() != nil {
		return engine.Finding{Topic: "switches", Found: "those of threads cannot be recorded", Remedy: "only --off-cpu needs them, and it says what to do"}
	}
	return engine.Finding{Topic: "switches", Found: "those of threads can be recorded, for --off-cpu"}
}
