package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/view/profile"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// exportFormat is a choice of export's --format.
type exportFormat struct {
	name, help, example string
	weighed             bool // it takes --weight
	run                 func(*cobra.Command, exportRequest) error
}

// exportRequest holds export's other flags.
type exportRequest struct {
	src          stream.Source
	path, weight string
	fullNames    bool
}

func newExportCommand() *cobra.Command {
	formats := slices.Concat(traceFormats, stackFormats, archiveFormats)
	var choices, help, examples []string
	for _, f := range formats {
		choices = append(choices, f.name)
		help = append(help, fmt.Sprintf("  %-12s %s", f.name, f.help))
		examples = append(examples, "  "+f.example)
	}
	cmd := &cobra.Command{
		Use:     "export [-i FILE] --format FORMAT [-o FILE]",
		Short:   "Write a timeline, a flame graph, a table or a trace for another tool",
		Long:    "Write a recording in another format:\n\n" + strings.Join(help, "\n"),
		Example: strings.Join(examples, "\n"),
	}
	var name string
	var r exportRequest
	addChoice(cmd, &name, "format", "", "write `FORMAT`: %s", choices)
	cmd.Flags().StringVarP(&r.path, "output", "o", "-", "write `FILE`; - is the standard output")
	addChoice(cmd, &r.weight, "weight", "", "weigh stacks by `MEASURE`: %s (default: the first that was recorded)", profile.Weights())
	cmd.Flags().BoolVar(&r.fullNames, "full-names", false, "do not shorten the flame graph's names")
	src := addInputFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		i := slices.Index(choices, name)
		if i < 0 {
			return fmt.Errorf("choose a --format: %s", strings.Join(choices, ", "))
		}
		if r.weight != "" && !formats[i].weighed {
			return errors.New("--weight applies to the formats folded and flamegraph only")
		}
		r.src = *src
		return formats[i].run(cmd, r)
	}
	return cmd
}
