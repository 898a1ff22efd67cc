package outfile

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, open func(string) (*os.File, error), path, text string) {
	t.Helper()
	f, err := open(path)
	must(t, err)
	_, err = f.WriteString(text)
	must(t, err)
	must(t, f.Close())
}

func replace(t *testing.T, path, text string) {
	t.Helper()
	d, err := Replace(path)
	must(t, err)
	_, err = d.File.WriteString(text)
	must(t, err)
	must(t, d.Commit())
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil || string(got) != want {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func TestRotateKeepsTheOldFileAndHidesTheNew(t *testing.T) {
	path := filepath.Join(t.TempDir(), "perf.data")
	must(t, os.WriteFile(path, []byte("old"), 0o666))
	put(t, Rotate, path, "new")
	holds(t, path, "new")
	holds(t, path+".old", "old")
	st, err := os.Stat(path)
	must(t, err)
	if st.Mode() != 0o600 {
		t.Errorf("mode %v", st.Mode())
	}
}

func TestADraftShowsOnlyWhenItIsCommitted(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	replace(t, path, "old")
	d, err := Replace(path)
	must(t, err)
	_, err = d.File.WriteString("half")
	must(t, err)
	holds(t, path, "old")
	d.Discard()
	holds(t, path, "old")
	replace(t, path, "new")
	holds(t, path, "new")
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("the folder has %v", files)
	}
}

func TestOwnLinksAreFollowed(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/real", 0o755))
	must(t, os.Symlink("real", dir+"/folder"))
	must(t, os.Symlink("folder/file", dir+"/link"))
	replace(t, dir+"/link", "text")
	holds(t, dir+"/real/file", "text")
}

// A pipe stands for /dev/null, which a fault here would destroy.
func TestSpecialFilesAreWrittenInPlace(t *testing.T) {
	dir := t.TempDir()
	must(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	reader, err := os.OpenFile(dir+"/pipe", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer func() { _ = reader.Close() }()
	replace(t, dir+"/pipe", "one")
	put(t, Rotate, dir+"/pipe", "two")
	text, err := io.ReadAll(reader)
	if files, _ := os.ReadDir(dir); err != nil || string(text) != "onetwo" || len(files) != 1 || files[0].Type() != os.ModeNamedPipe {
		t.Errorf("read %q, %v; the folder has %v", text, err, files)
	}
}

func TestPlantedLinksAreRefused(t *testing.T) {
	testenv.Kernel(t) // only root can give a link away
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/precious", []byte("keep"), 0o600))
	for link, target := range map[string]string{"/file": "precious", "/folder": "."} {
		must(t, os.Symlink(target, dir+link))
		must(t, os.Lchown(dir+link, 4242, 4242))
	}
	for _, path := range []string{dir + "/file", dir + "/folder/precious"} {
		if _, err := Replace(path); err == nil || !strings.Contains(err.Error(), "belongs to user 4242") {
			t.Errorf("%s: %v", path, err)
		}
	}
	holds(t, dir+"/precious", "keep")
}

func TestUnderSudoTheCallerOwnsTheFile(t *testing.T) {
	testenv.Kernel(t)
	t.Setenv("SUDO_UID", "4242")
	t.Setenv("SUDO_GID", "4343")
	path := filepath.Join(t.TempDir(), "perf.data")
	replace(t, path, "")
	var st syscall.Stat_t
	must(t, syscall.Stat(path, &st))
	if st.Uid != 4242 || st.Gid != 4343 {
		t.Errorf("owner %d:%d", st.Uid, st.Gid)
	}
}
