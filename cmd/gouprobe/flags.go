package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gouprobe/gouprobe/internal/console"
)

func refuseNegative(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		if kind := f.Value.Type(); (kind == "int" || kind == "duration") && strings.HasPrefix(f.Value.String(), "-") {
			err = fmt.Errorf("--%s cannot be negative", f.Name)
		}
	})
	return err
}

// completeWith makes the shell offer these values for a flag, and no file names.
func completeWith(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// choice is a flag that takes one of a few words.
type choice struct {
	value *string
	words []string
}

func addChoice(cmd *cobra.Command, value *string, name, short, usage string, words []string) {
	cmd.Flags().VarP(choice{value, words}, name, short, usage+": "+strings.Join(words, ", "))
	completeWith(cmd, name, words...)
}

func (c choice) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("want one of %s", strings.Join(c.words, ", "))
	}
	*c.value = word
	return nil
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "string" }

// sizeFlag is a number of bytes. A bare number counts in units of bare.
type sizeFlag struct {
	bytes *int64
	bare  int64
}

func (s *sizeFlag) Set(text string) (err error) {
	*s.bytes, err = console.ParseSize(text, s.bare)
	return err
}

func (s *sizeFlag) String() string { return fmt.Sprint(*s.bytes) }

func (*sizeFlag) Type() string { return "size" }
