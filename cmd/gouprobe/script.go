package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

func newScriptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "script [-i FILE] [--tree | --json [--calls]]",
		Short: "List a recording's calls, returns and events",
		Long: `List a recording's calls, returns and events in time order, in the layout of
perf script; or as a call tree for each thread; or as JSON, one object a line.`,
		Example: `  gouprobe script -G                          the listing, without stacks
  gouprobe script --tree --min-duration 1ms   where the time went
  gouprobe script --tree --own                without the standard library
  gouprobe script -f parse --where 'len > 100 && ret != 0'
  gouprobe script --json --calls | jq 'select(.dur > 1e6) | .args'
  gouprobe record -o - -p 1234 | gouprobe script -i -     a live view`,
	}
	var tree, asJSON, calls, header, noPager bool
	o := listing.Options{Fields: listing.DefaultFields}
	flags := cmd.Flags()
	flags.BoolVar(&tree, "tree", false, "show an indented call tree for each thread")
	flags.BoolVar(&o.Timestamps, "timestamps", false, "start each line of the tree with its time")
	flags.BoolVar(&o.Fold, "fold", false, "fold the tree's repeated calls, as on a terminal")
	flags.BoolVar(&o.NoFold, "no-fold", false, "give each call in the tree its own lines")
	flags.BoolVar(&o.FullNames, "full-names", false, "do not shorten the tree's names and values")
	flags.BoolVar(&asJSON, "json", false, "write one JSON object a line")
	flags.BoolVar(&calls, "calls", false, "with --json, write one object for each call, with its arguments, result and duration")
	flags.BoolVar(&header, "header", false, "start with what \"gouprobe info\" shows")
	flags.VarP(wordList{&o.Fields}, "fields", "F", "show the columns in `LIST`, or change them as in +pid,+srcline,-cpu")
	flags.Lookup("fields").DefValue = "" // too long for the help
	flags.BoolVarP(&o.HideStacks, "hide-call-graph", "G", false, "leave out the stacks")
	flags.IntVar(&o.MaxStack, "max-stack", 0, "show at most `N` frames of a stack")
	flags.BoolVar(&o.NoInline, "no-inline", false, "leave inlined functions out of the stacks, which saves reading DWARF")
	flags.BoolVar(&o.Nanoseconds, "ns", false, "show times with nanoseconds")
	flags.BoolVar(&o.Relative, "reltime", false, "count times from the first event")
	flags.BoolVar(&noPager, "no-pager", false, "do not use a pager on a terminal")
	src := addInputFlags(cmd)
	completeWith(cmd, "fields", listing.FieldNames()...)
	completeWith(cmd, "max-stack")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkScriptFlags(flags); err != nil {
			return err
		}
		view := listing.Text
		switch {
		case tree:
			view, o.Timestamps = listing.Tree, o.Timestamps || o.Nanoseconds || o.Relative
		case calls:
			view = listing.JSONCalls
		case asJSON:
			view = listing.JSON
		}
		if header {
			view = withHeader(view, asJSON)
		}
		return show(cmd, *src, !noPager && !asJSON && !src.Live(), func(w io.Writer, t output.Terminal) error {
			o.Terminal = t
			return view(w, *src, o)
		})
	}
	return cmd
}

type listingView = func(io.Writer, stream.Source, listing.Options) error

// withHeader returns a listing that starts with the description of its recording.
func withHeader(view listingView, asJSON bool) listingView {
	return func(w io.Writer, src stream.Source, o listing.Options) error {
		whole := src
		whole.Filter, whole.Options.Warn = stream.Filter{}, nil // the listing gives the warnings
		if src.Live() {
			src.Options.Warn("--header needs the whole recording, so nothing is shown before the input ends")
		}
		d, events, err := describe(whole)
		if err != nil {
			return err
		}
		defer events.Close()
		if asJSON {
			err = d.WriteJSON(w)
		} else {
			err = d.WriteText(w, "# ")
		}
		if err != nil {
			return err
		}
		src.Path = events.Path
		return view(w, src, o)
	}
}

func checkScriptFlags(flags *pflag.FlagSet) error {
	for _, pair := range [][]string{{"tree", "json"}, {"tree", "fields"}, {"tree", "max-stack"}, {"json", "fields"}, {"fold", "no-fold"}} {
		if err := atMostOne(flags, pair...); err != nil {
			return err
		}
	}
	// The other layouts have what --timestamps, --no-fold and --full-names ask for anyway.
	for _, pair := range [][2]string{{"fold", "tree"}, {"calls", "json"}} {
		if flags.Changed(pair[0]) && !flags.Changed(pair[1]) {
			return fmt.Errorf("--%s needs --%s", pair[0], pair[1])
		}
	}
	return nil
}
