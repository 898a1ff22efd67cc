package outfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var folderNames = []string{"events", "sub/names", "metadata"}

func fillFolder(t *testing.T, path, text string) *Folder {
	t.Helper()
	f, err := ReplaceFolder(path, folderNames...)
	must(t, err)
	for i, file := range f.Files {
		_, err := file.WriteString(text + " " + folderNames[i])
		must(t, err)
	}
	return f
}

func folderHolds(t *testing.T, path, text string) {
	t.Helper()
	for _, name := range folderNames {
		holds(t, filepath.Join(path, name), text+" "+name)
	}
}

func TestAFolderIsReplacedOnlyByCommit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace")
	fillFolder(t, path, "dropped").Discard()
	if _, err := os.Lstat(path); !os.IsNotExist(err) {
		t.Errorf("the folder is left: %v", err)
	}
	must(t, fillFolder(t, path+"/", "old").Commit())
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("others can open the folder: %v, %v", info, err)
	}
	must(t, os.WriteFile(path+"/sub/notes", []byte("mine"), 0o600))
	fillFolder(t, path, "dropped").Discard()
	f := fillFolder(t, path, "new")
	folderHolds(t, path, "old")
	must(t, f.Commit())
	f.Discard()
	folderHolds(t, path, "new")
	holds(t, path+"/sub/notes", "mine")
}

func TestAFolderWithOtherFilesIsRefused(t *testing.T) {
	// Each case lists what the folder has. A name that ends in a slash is an empty folder.
	for files, refused := range map[string]string{
		"": "", ".hidden": "", "sub/": "", "sub/.hidden": "", "events": "",
		"metadata": "metadata", "sub/names": "sub", "other/": "other", "events notes": "notes",
	} {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(files) {
			sub, base := filepath.Split(name)
			if must(t, os.MkdirAll(filepath.Join(dir, sub), 0o700)); base != "" {
				must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
			}
		}
		f, err := ReplaceFolder(dir, folderNames...)
		if err == nil {
			f.Discard()
		}
		if (err == nil) != (refused == "") || err != nil && !strings.Contains(err.Error(), `it holds "`+refused+`"`) {
			t.Errorf("with %q: %v", files, err)
		}
	}
}
