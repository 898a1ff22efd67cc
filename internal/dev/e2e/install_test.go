package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestInstalledFromThePackageAndFromAClone(t *testing.T) {
	testenv.Kernel(t)
	if _, err := os.Stat(testenv.Root() + "/.git"); err != nil {
		testenv.Missing(t, "this is no git checkout")
	}
	dir := t.TempDir()
	testenv.Output(t, "git", "-c", "safe.directory=*", "clone", "-q", "file://"+testenv.Root(), dir+"/clone")
	testenv.Output(t, "make", "-C", dir+"/clone", "install", "dist", "PREFIX="+dir+"/made")
	packages, _ := filepath.Glob(dir + "/clone/dist/*")
	if len(packages) != 2 {
		t.Fatalf("make dist made %q", packages)
	}
	slices.Sort(packages)
	check(t, os.Mkdir(dir+"/tar", 0o755))
	testenv.Output(t, "tar", "-C", dir+"/tar", "--strip-components=1", "-xf", packages[0])
	testenv.Output(t, "dpkg-deb", "--extract", packages[1], dir+"/deb")
	check(t, os.RemoveAll(dir+"/clone"))

	app := testenv.Build(t, "gcc", "demo/app.c", "-g", "-O0")
	for _, prefix := range []string{dir + "/made", dir + "/tar", dir + "/deb/usr"} {
		// Nothing else is on PATH: no perf, no binutils, no compiler.
		o := startJob(t, []string{"/bin/sh", "-c", `gouprobe --version && gouprobe record -- "$0" && gouprobe script`, app}, func(c *exec.Cmd) {
			c.Dir, c.Env = dir, []string{"PATH=" + prefix + "/bin"}
		}).finish()
		mentions(t, o.Stdout, "gouprobe 0.", `text="GET /" len=5 mode=STRICT`)
		for _, file := range []string{"bin/perf_to_profile", "share/man/man1/gouprobe-record.1*", "share/bash-completion/completions/gouprobe"} {
			if found, _ := filepath.Glob(prefix + "/" + file); len(found) != 1 {
				t.Errorf("%s has no %s", prefix, file)
			}
		}
	}
}
