package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagGroup is a heading in a command's help, and the names of the flags under it.
type flagGroup struct{ heading, names string }

var (
	tracingGroups = []flagGroup{
		{"Which processes", "pid tid all-cpus user"},
		{"Which functions", "func exclude own event object libcalls libcall"},
		{"What to record of a call", "args string-len deref prototypes call-graph stacks returns off-cpu syscalls"},
		{"Which calls to keep", "under root depth min-duration where"},
		{"How long, and how much", "duration max-size keep-last trigger compress"},
		{"Engine", "engine late attach mmap-pages on-full pack debug-dir"},
	}
	viewGroups = []flagGroup{
		{"The tree", "timestamps fold no-fold"},
		{"Stacks and times", "hide-call-graph max-stack no-inline ns reltime"},
		{"Filters", "func exclude own under root depth min-duration where time pid tid comm"},
		{"Input", "input symfs debug-dir no-demangle"},
	}
)

// groupFlags makes the help of root's commands list their flags under headings.
func groupFlags(root *cobra.Command) {
	cobra.AddTemplateFunc("groupedFlags", groupedFlags)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages |", "{{groupedFlags . |", 1))
}

// groupedFlags lists first the flags that are in no group, which are the command's own.
func groupedFlags(cmd *cobra.Command) string {
	var groups []flagGroup
	switch flags := cmd.Flags(); {
	case flags.Lookup("engine") != nil:
		groups = tracingGroups
	case flags.Lookup("input") != nil:
		groups = viewGroups
	}
	sets := make([]*pflag.FlagSet, 1+len(groups))
	for i := range sets {
		sets[i] = pflag.NewFlagSet("", pflag.ContinueOnError)
		sets[i].SortFlags = false
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		sets[1+slices.IndexFunc(groups, func(g flagGroup) bool { return slices.Contains(strings.Fields(g.names), f.Name) })].AddFlag(f)
	})
	text := "Flags:\n" + sets[0].FlagUsages()
	for i, g := range groups {
		if sets[1+i].HasAvailableFlags() {
			text += "\n" + g.heading + ":\n" + sets[1+i].FlagUsages()
		}
	}
	return text
}
