package target

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// This file serves programs that are started through their loader, as in "ld.so ./app".

// loaderOptionsWithValue are the options of glibc's and musl's loaders that take the next argument.
var loaderOptionsWithValue = []string{
	"--library-path", "--inhibit-rpath", "--audit", "--preload", "--argv0", "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask",
}

// splitLoaderArgs returns the options among a loader's arguments, and the program after them or "".
func splitLoaderArgs(args []string) (options []string, program string) {
	for i := 0; i < len(args); i++ {
		switch {
		case args[i] == "--" && i+1 < len(args):
			return args[:i], args[i+1]
		case slices.Contains(loaderOptionsWithValue, args[i]):
			i++
		case !strings.HasPrefix(args[i], "--"):
			return args[:i], args[i]
		}
	}
	return args, ""
}

// ImageOfCommand returns the image that a command will have at its start. exe is the file that it execs.
func (c *ObjectCache) ImageOfCommand(exe *objfile.File, command launch.Command) *Image {
	if exe.IsLoader() {
		options, path := splitLoaderArgs(command.Args[1:])
		if main, err := c.OpenPath(path); err == nil {
			im := &Image{Main: main, role: selection.Main, Objects: []*objfile.File{main, exe}}
			if main.Interp() != "" {
				c.addLibraries(im, command, command.Path, options...)
			}
			return im
		}
	}
	return c.ImageOfProgram(exe, selection.Main, command)
}

// findLoadedProgram makes Main the program that a process's loader has mapped, if the process has execed the loader.
func (im *Image) findLoadedProgram() {
	if im.Main == nil || !im.Main.IsLoader() {
		return
	}
	if i := slices.IndexFunc(im.Objects, (*objfile.File).IsProgram); i >= 0 {
		im.Main = im.Objects[i]
	}
}
