package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/console"
	"github.com/gouprobe/gouprobe/internal/host/outfile"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

func warnTo(cmd *cobra.Command) func(string) {
	return func(text string) { cmd.PrintErrln("gouprobe: warning:", names.Escape(text)) }
}

// show runs a view that writes text to the standard output.
func show(cmd *cobra.Command, src stream.Source, paged bool, view func(io.Writer, output.Terminal) error) error {
	if err := refuseOverwriteOfAny(cmd, src, "-"); err != nil {
		return err
	}
	w := cmd.OutOrStdout()
	terminal := output.Describe(w)
	if !paged {
		return output.IgnoreClosedPipe(view(w, terminal))
	}
	// Warnings wait for the pager to end: it would draw over them.
	stderr, held := cmd.ErrOrStderr(), &strings.Builder{}
	if terminal.Width > 0 {
		cmd.SetErr(held)
	}
	err := output.Page(w, func(w io.Writer) error { return view(w, terminal) })
	cmd.SetErr(stderr)
	cmd.PrintErr(held.String())
	return output.IgnoreClosedPipe(err)
}

// conversion is a view that makes a file.
type conversion struct {
	path     string
	readable bool // the output is text, so it may go to a terminal
	write    func(io.Writer, *stream.Stream) error
	create   func(string) (*outfile.Draft, error) // nil for outfile.Replace
	next     string                               // a hint on what to do with the file; %s stands for its path
}

func convert(cmd *cobra.Command, src stream.Source, c conversion) error {
	if c.path == "-" && !c.readable && output.Describe(cmd.OutOrStdout()).Width > 0 {
		return errors.New("this output is not for a terminal; name a file with -o")
	}
	if err := refuseOverwriteOfAny(cmd, src, c.path); err != nil {
		return err
	}
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	if c.path == "-" {
		return output.IgnoreClosedPipe(c.write(cmd.OutOrStdout(), events))
	}
	if c.create == nil {
		c.create = outfile.Replace
	}
	f, err := c.create(c.path)
	if err != nil {
		return err
	}
	defer f.Discard()
	if err := c.write(f.File, events); err != nil {
		return output.IgnoreClosedPipe(err)
	}
	if err := f.Commit(); err != nil {
		return err
	}
	suggestNext(cmd, c.path, c.next)
	return nil
}

// suggestNext tells a user at a terminal what to do with an output. In next, %s stands for its path.
func suggestNext(cmd *cobra.Command, path, next string) {
	if next != "" && path != os.DevNull && output.Describe(cmd.ErrOrStderr()).Width > 0 {
		console.Say(cmd.ErrOrStderr(), fmt.Sprintf("wrote %s; next: %s", path, fmt.Sprintf(next, names.ShellWord(path))))
	}
}

func refuseOverwriteOfAny(cmd *cobra.Command, src stream.Source, path string) (err error) {
	for _, input := range src.Paths() {
		err = cmp.Or(err, refuseOverwrite(cmd, input, path))
	}
	return err
}

// refuseOverwrite returns an error if an output is the recording that is read. Either path may be "-".
func refuseOverwrite(cmd *cobra.Command, input, path string) error {
	read, written := regularFile(input, os.Stdin), regularFile(path, cmd.OutOrStdout())
	switch {
	case read == nil || written == nil || !os.SameFile(read, written):
		return nil
	case path == "-":
		return errors.New("the standard output is the recording itself; redirect it to another file")
	}
	return fmt.Errorf("%q is the recording itself; choose another file with -o", path)
}

// regularFile describes the file at path, or standard if path is "-". It returns nil for all but a regular file.
func regularFile(path string, standard any) os.FileInfo {
	var info os.FileInfo
	if path != "-" {
		info, _ = os.Stat(path)
	} else if f, ok := standard.(*os.File); ok {
		info, _ = f.Stat()
	}
	if info == nil || !info.Mode().IsRegular() {
		return nil
	}
	return info
}
