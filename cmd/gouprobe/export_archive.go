package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/read/archive"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// archiveFormats hold the recording itself.
var archiveFormats = []exportFormat{{
	name:    "archive",
	help:    "the recording with its symbols, rules and lines, for a machine without the binaries",
	example: "gouprobe export --format archive -o app.data && scp app.data laptop:",
	run: func(cmd *cobra.Command, r exportRequest) error {
		if !r.src.Filter.Empty() {
			return errors.New("an archive holds the whole recording, so filters do not apply; give them to the views that read it")
		}
		o := archive.Options{Symfs: r.src.Options.Symfs, DebugDirs: r.src.Options.DebugDirs, Warn: r.src.Options.Warn}
		r.src.Reread, r.src.Options.Warn = true, nil
		write := func(w io.Writer, events *stream.Stream) error { return archive.Write(w, events.Path, o) }
		return convert(cmd, r.src, conversion{path: r.path, write: write, next: "gouprobe info -i %s"})
	},
}}
