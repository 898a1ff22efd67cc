package main

import (
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/view/info"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

func newInfoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "info [-i FILE...] [--json]",
		Short: "Show how a recording was made, what it holds and which binaries it needs",
		Long: `Show a recording's command, host, kernel, engine, selection, filters, counts and
losses, and each program and library with its build id and its state:

  found      it is on this machine
  archived   the recording is an archive, and holds what the views need of it
  unused     the recording is an archive, and no view needs it
  changed    another file has taken its place
  missing    it cannot be read`,
		Example: `  gouprobe info
  gouprobe info --json -i hosts/*.data | jq -r 'select(.lost > 0) | .host'`,
	}
	var asJSON bool
	src := &stream.Source{}
	cmd.Flags().BoolVar(&asJSON, "json", false, "write one line of JSON for each recording")
	addRecordingFlags(cmd, src)
	takeSeveral(cmd, src)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var failures []error // a file that cannot be read does not hide the others
		err := show(cmd, *src, false, func(w io.Writer, _ output.Terminal) error {
			for i, path := range src.Paths() {
				one := *src
				one.Path, one.More, one.Options.Warn = path, nil, nil
				d, events, err := describe(one)
				if err != nil {
					failures = append(failures, err)
					continue
				}
				events.Close()
				if err := writeInfo(w, d, asJSON, i > len(failures)); err != nil {
					return err
				}
				for _, text := range d.Warnings {
					if len(src.More) > 0 {
						text = "in " + path + ", " + text
					}
					src.Options.Warn(text)
				}
			}
			return nil
		})
		return errors.Join(append(failures, err)...)
	}
	return cmd
}

func writeInfo(w io.Writer, d *info.Description, asJSON, follows bool) error {
	if asJSON {
		return d.WriteJSON(w)
	}
	if follows {
		_, _ = io.WriteString(w, "\n"+strings.Repeat("-", 40)+"\n\n") // if this fails, so does what follows
	}
	return d.WriteText(w, "")
}

// describe reads a whole recording. The caller must close the stream, whose Source reads it again.
func describe(src stream.Source) (*info.Description, *stream.Stream, error) {
	src.Reread = true
	events, err := stream.Open(src)
	if err != nil {
		return nil, nil, err
	}
	d, err := info.Describe(events)
	if err != nil {
		events.Close()
		return nil, nil, err
	}
	return d, events, nil
}
