package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/output"
)

func newScriptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "script [-i FILE] [--tree | --json]",
		Short: "List a recording's calls, returns and events",
		Long: `List a recording's calls, returns and events in time order, in the layout of
perf script; or as a call tree for each thread; or as JSON, one object a line.`,
		Example: `  gouprobe script -G                          the listing, without stacks
  gouprobe script --tree --min-duration 1ms   where the time went
  gouprobe script -f parse --where 'len > 100 && ret != 0'
  gouprobe script --json | jq 'select(.type == "return") | .dur'
  gouprobe record -o - -p 1234 | gouprobe script -i -     a live view`,
	}
	var tree, asJSON, noPager bool
	o := listing.Options{Fields: listing.DefaultFields}
	flags := cmd.Flags()
	flags.BoolVar(&tree, "tree", false, "show an indented call tree for each thread")
	flags.BoolVar(&asJSON, "json", false, "write one JSON object a line")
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
		// A tree has neither times nor stacks.
		for _, name := range []string{"json", "fields", "ns", "reltime", "max-stack"} {
			if err := atMostOne(flags, "tree", name); err != nil {
				return err
			}
		}
		if err := atMostOne(flags, "json", "fields"); err != nil {
			return err
		}
		view := listing.Text
		switch {
		case tree:
			view = listing.Tree
		case asJSON:
			view = listing.JSON
		}
		return show(cmd, src.Path, !noPager && !asJSON && !src.Live(), func(w io.Writer, t output.Terminal) error {
			o.Terminal = t
			return view(w, *src, o)
		})
	}
	return cmd
}
