package uprobe

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/bpfprobe"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/calibrate"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/ring"
)

// diagnose checks, by trying them, the things that uprobes need.
func diagnose() []engine.Finding {
	findings := []engine.Finding{checkCapabilities(), checkPerfEvents()}
	findings = append(findings, checkTracefs()...)
	findings = append(findings, checkLinks(), checkLockedMemory(), checkDescriptors())
	if seccompSeesUretprobes() {
		return append(findings, engine.Finding{
			Topic: "seccomp", Found: "filters kill programs at uretprobes, so those that may have one get slower probes",
			Remedy: "upgrade to Linux 6.12.14, 6.13.3 or later",
		})
	}
	return append(findings, engine.Finding{Topic: "seccomp", Found: "filters do not disturb uretprobes"})
}

// fatal is a finding that rules out any recording.
func fatal(topic, found, remedy string) engine.Finding {
	return engine.Finding{Topic: topic, Found: found, Remedy: remedy, Fatal: true}
}

func checkCapabilities() engine.Finding {
	f := engine.Finding{Topic: "capabilities"}
	var have, missing []string
	for _, c := range []struct {
		bit        int
		name, need string
	}{
		{unix.CAP_PERFMON, "CAP_PERFMON", "to record"},
		{unix.CAP_SYS_PTRACE, "CAP_SYS_PTRACE", "for other users' processes and the first calls of late libraries"},
		{unix.CAP_IPC_LOCK, "CAP_IPC_LOCK", "for large rings"},
		{unix.CAP_SYS_ADMIN, "CAP_SYS_ADMIN", "to mount tracefs and to open deleted libraries"},
	} {
		if procfs.Capable(c.bit) {
			have = append(have, c.name)
		} else {
			missing = append(missing, c.name+" "+c.need)
		}
	}
	if f.Found = strings.Join(have, ", "); f.Found == "" {
		f.Found = fmt.Sprintf("none that help (user %d)", os.Geteuid())
	}
	if len(missing) > 0 {
		f.Remedy = rootRemedy + ", or grant what you need:\n" + strings.Join(missing, "\n")
	}
	return f
}

func checkPerfEvents() engine.Finding {
	level, err := procfs.Sysctl("kernel.perf_event_paranoid")
	if err != nil {
		return fatal("perf events", "not in this kernel", "use a kernel built with CONFIG_PERF_EVENTS")
	}
	f := engine.Finding{Topic: "perf events", Found: fmt.Sprintf("allowed (kernel.perf_event_paranoid is %d)", level)}
	attr := ring.Dummy()
	attr.Options.ExcludeKernel = false
	event, err := perf.Open(attr, os.Getpid(), perf.AnyCPU, nil)
	if err == nil {
		_ = event.Close()
	}
	// Unprivileged users get the fields of a tracepoint only at level -1.
	if err != nil || level >= 0 && !privileged() {
		f.Found, f.Remedy, f.Fatal = strings.Replace(f.Found, "allowed", "denied", 1), perfRemedy(), true
	}
	return f
}

func checkTracefs() []engine.Finding {
	failed := func(topic string, err error) engine.Finding { return fatal(topic, err.Error(), tracefsRemedy(err)) }
	fs, err := tracefs.Open()
	if err != nil {
		return []engine.Finding{failed("tracefs", err)}
	}
	defer func() { _ = fs.Close() }()
	findings := []engine.Finding{{Topic: "tracefs", Found: "not mounted, but gouprobe can mount it for itself"}}
	if fs.Where != "" {
		findings[0].Found = "mounted at " + fs.Where
	}
	group, err := fs.NewPrivateGroup()
	if err != nil {
		return append(findings, failed("uprobes", err))
	}
	defer group.Close()
	trial := calibrate.Start(group)
	defer trial.Close()
	if cost, ok := trial.Cost(); ok {
		findings = append(findings, engine.Finding{Topic: "uprobes", Found: fmt.Sprintf(
			"work; a hit takes %d ns, or %d ns single-stepped, and a uretprobe %d ns more", cost.Emulated, cost.Stepped, cost.Uretprobe)})
	} else {
		findings = append(findings, fatal("uprobes", "a trial failed: "+trial.Err().Error(), trialRemedy(trial.Err())))
	}
	findings = append(findings, checkLeftovers(fs, group.Leftovers))

	kprobes, err := fs.Kprobes()
	if err != nil {
		return append(findings, engine.Finding{Topic: "kprobes", Found: err.Error(), Remedy: "only -e kprobe:… needs them; tracepoints work without"})
	}
	_ = kprobes.Close()
	return append(findings, engine.Finding{Topic: "kprobes", Found: "available"})
}

// checkLeftovers lists the definitions that gouprobe does not dare to remove.
func checkLeftovers(fs *tracefs.FS, left []tracefs.Leftover) engine.Finding {
	var lines []string
	for _, l := range left {
		lines = append(lines, fmt.Sprintf("%s: a dead recorder's event that is %v", l.Event.Group, l.Why))
	}
	if uprobes, err := fs.Uprobes(); err == nil {
		list, _ := uprobes.List()
		for e, n := range tracefs.CountProbes(list) {
			if n > 1 && !tracefs.Private(e) {
				lines = append(lines, fmt.Sprintf("%s: a lasting event of %d probes, which cannot be shown to be idle", e, n))
			}
		}
		_ = uprobes.Close()
	}
	if len(lines) == 0 {
		return engine.Finding{Topic: "leftovers", Found: "none"}
	}
	slices.Sort(lines)
	return engine.Finding{Topic: "leftovers", Found: strings.Join(slices.Compact(lines), "\n"), Remedy: "they cost nothing while they are idle; " + tracefs.RemoveAllAdvice}
}

func trialRemedy(err error) string {
	if errors.Is(err, os.ErrPermission) {
		return perfRemedy()
	}
	return "gouprobe needs Linux 5.10 or later, built with CONFIG_UPROBE_EVENTS"
}

func checkLinks() engine.Finding {
	if err := bpfprobe.Supported(); err != nil {
		return engine.Finding{Topic: "BPF links", Found: err.Error(), Remedy: "only --attach bpf needs them"}
	}
	return engine.Finding{Topic: "BPF links", Found: "available"}
}

func checkLockedMemory() engine.Finding {
	var warning string
	r, err := openRings(0, 0, func(text string) { warning = text })
	if err != nil {
		found, remedy, _ := strings.Cut(strings.Replace(err.Error(), "\n", "; ", 1), "; ")
		return fatal("locked memory", found, remedy)
	}
	defer r.close()
	f := engine.Finding{Topic: "locked memory", Found: fmt.Sprintf("enough for a ring of %d KiB on each of %d CPUs", r.size>>10, len(r.cpus))}
	if warning != "" {
		f.Remedy = "for larger rings, " + lockRemedy
	}
	return f
}

func checkDescriptors() engine.Finding {
	raiseDescriptorLimit()
	cpus, _ := procfs.OnlineCPUs()
	const usualEvents = 8
	limit := descriptorLimit()
	threads := limit / uint64(usualEvents*max(len(cpus), 1))
	f := engine.Finding{Topic: "descriptors", Found: fmt.Sprintf("%d, enough to attach to about %d threads", limit, threads)}
	if threads < 64 {
		f.Remedy = descriptorRemedy
	}
	return f
}
