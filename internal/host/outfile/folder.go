package outfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Folder is an output of several files, which take the place of earlier ones only when all are complete.
type Folder struct {
	// Files are in the order of their names.
	Files []*os.File

	drafts []*Draft
	made   []madeFolder
}

type madeFolder struct {
	parent int
	name   string
}

// ReplaceFolder is like [Replace] for each of the named files in a folder, which it makes if need be. A name
// may have one subfolder. A folder that exists must be empty, apart from hidden files, or hold an earlier
// output: the first of the names, and nothing that is not named. No other file is ever removed or replaced.
func ReplaceFolder(path string, names ...string) (*Folder, error) {
	f := &Folder{}
	err := f.prepare(path, names)
	if err != nil {
		err = fmt.Errorf("cannot write the folder %s: %w; choose another with -o", strconv.Quote(path), err)
	}
	for i := 0; err == nil && i < len(names); i++ {
		var d *Draft
		if d, err = Replace(path + "/" + names[i]); err == nil {
			f.drafts, f.Files = append(f.drafts, d), append(f.Files, d.File)
		}
	}
	if err != nil {
		f.Discard()
		return nil, err
	}
	return f, nil
}

// prepare makes the folder and its subfolders.
func (f *Folder) prepare(path string, names []string) error {
	if err := f.make(path); err != nil {
		return err
	}
	if err := refuseOthersFiles(path, names); err != nil {
		return err
	}
	for _, name := range names {
		if sub, _, ok := strings.Cut(name, "/"); ok {
			if err := f.make(path + "/" + sub); err != nil {
				return err
			}
		}
	}
	return nil
}

// make makes a folder with mode 0700, unless something has its name. Under sudo it belongs to the calling user.
func (f *Folder) make(path string) error {
	above, name := filepath.Split(strings.TrimRight(path, "/"))
	parent, err := (&walker{}).openDir(unix.AT_FDCWD, above)
	if err != nil {
		return err
	}
	if err := unix.Mkdirat(parent, name, 0o700); err != nil {
		if closeFD(parent); errors.Is(err, fs.ErrExist) {
			return nil
		}
		return err
	}
	f.made = append(f.made, madeFolder{parent, name})
	// By descriptor, so that nothing but a folder can be given away.
	dir, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == nil {
		giveToCaller(dir)
		closeFD(dir)
	}
	return err
}

func refuseOthersFiles(path string, names []string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return errors.Unwrap(err) // without the path
	}
	earlier := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == names[0] })
	for _, e := range entries {
		named := slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name+"/", e.Name()+"/") })
		if !hidden(e) && (!named || !earlier && !emptyFolder(path+"/"+e.Name())) {
			return fmt.Errorf("it holds %s, which is no part of an earlier export", strconv.Quote(e.Name()))
		}
	}
	return nil
}

func hidden(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") }

// emptyFolder reports whether path is a folder with only hidden files, as an interrupted output leaves it.
func emptyFolder(path string) bool {
	entries, err := os.ReadDir(path)
	return err == nil && len(slices.DeleteFunc(entries, hidden)) == 0
}

// Commit closes the files and puts them in their places, in the order of their names.
func (f *Folder) Commit() error {
	defer f.Discard()
	for _, d := range f.drafts {
		if err := d.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// Discard drops what has been written, and the folders that were made for it. After Commit it does nothing.
func (f *Folder) Discard() {
	for _, d := range f.drafts {
		d.Discard()
	}
	for _, made := range slices.Backward(f.made) {
		_ = unix.Unlinkat(made.parent, made.name, unix.AT_REMOVEDIR) // fails unless it is empty
		closeFD(made.parent)
	}
	f.drafts, f.made = nil, nil
}
