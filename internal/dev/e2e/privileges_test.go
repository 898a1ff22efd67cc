package e2e_test

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestWithoutPrivileges(t *testing.T) {
	r := record(t, "-f", "work", "--", puppet(t), "call", "1")
	app, data := copyOf(t, puppet(t), "puppet"), copyOf(t, r.Path, "perf.data")
	binary := copyOf(t, gouprobePath, "gouprobe")
	o := startJob(t, []string{binary, "record", "--engine", "uprobe", "-o", data + ".new", app, "say", "ran"}, asNobody()).finish()
	if mentions(t, o.Stderr, "/sys/kernel/tracing", "sudo"); o.Status != 1 || o.Stdout != "" {
		t.Errorf("%+v", o)
	}
	o = startJob(t, []string{binary, "doctor"}, asNobody()).finish()
	if mentions(t, o.Stdout, "FAIL", "CAP_PERFMON", "can record with the patch engine"); o.Status != 0 {
		t.Errorf("%+v", o)
	}
	mentions(t, startJob(t, []string{binary, "script", "-i", data}, asNobody()).finish().Stdout, "work__return")
}

func TestKernelDoctorIsContentWithRoot(t *testing.T) {
	testenv.Kernel(t)
	mentions(t, gouprobe(t, "doctor"), "a hit takes", "This user can record")
}

// withLeastPrivileges runs a command as a user who has CAP_PERFMON and the use
// of tracefs. CAP_DAC_OVERRIDE stands in for a group that owns tracefs, which
// is one file system for the whole machine and so not a test's to change.
func withLeastPrivileges(t *testing.T, limits string, argv ...string) outcome {
	t.Helper()
	testenv.Kernel(t)
	const caps = "+perfmon,+dac_override"
	return execute(t, slices.Concat([]string{
		testenv.Tool(t, "unshare"), "--mount", "sh", "-c",
		`{ mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing; } && ` + limits + ` && exec "$@"`, "sh",
		testenv.Tool(t, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=" + caps, "--ambient-caps=" + caps,
	}, argv)...)
}

func TestLeastPrivilegesAndLittleLockedMemory(t *testing.T) {
	app := copyOf(t, puppet(t), "puppet")
	o := withLeastPrivileges(t, "ulimit -l 64", gouprobePath, "record", "-o", app+".data", app, "uid", "threads", "2", "5")
	if mentions(t, o.Stderr, "locked memory", "ulimit -l"); o.Status != 0 || o.Stdout != "uid 65534\n" {
		t.Fatalf("%+v", o)
	}
	expectWork(t, readEvents(t, app+".data"), 10)
}

func TestLowDescriptorLimit(t *testing.T) {
	app := copyOf(t, puppet(t), "puppet")
	o := withLeastPrivileges(t, "ulimit -Sn 16", gouprobePath, "record", "-o", app+".data", app, "call", "1")
	if o.Status != 0 {
		t.Errorf("a soft limit must be raised: %+v", o)
	}
	o = withLeastPrivileges(t, "ulimit -n 24", gouprobePath, "record", "-o", app+".data", app, "say", "ran")
	if mentions(t, o.Stderr, "too many open files", "ulimit -Hn"); o.Status != 1 || o.Stdout != "" {
		t.Errorf("%+v", o)
	}
}

func TestUserAndSudo(t *testing.T) {
	testenv.Kernel(t) // to change the user
	onBothEngines(t, func(t *testing.T) {
		app := copyOf(t, puppet(t), "puppet")
		o := startJob(t, []string{gouprobePath, "record", engineFlag(t), "--user", "nobody", "-o", app + ".data", app, "uid", "call", "2"}, func(c *exec.Cmd) {
			c.Env = append(os.Environ(), "SUDO_UID=4242", "SUDO_GID=4242")
		}).finish()
		var st syscall.Stat_t
		check(t, syscall.Stat(app+".data", &st))
		if o.Stdout != "uid 65534\n" || st.Uid != 4242 {
			t.Errorf("owner %d, %+v", st.Uid, o)
		}
		expectWork(t, readEvents(t, app+".data"), 2)
	})
}
