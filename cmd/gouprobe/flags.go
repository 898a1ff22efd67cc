package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gouprobe/gouprobe/internal/console"
)

// explainFlagError replaces the complaints of Go's parsers by what the flag takes.
func explainFlagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		want := map[string]string{
			"int": "want a whole number", "intSlice": "want whole numbers with commas between them",
			"duration": "want a time with its unit, such as 10s or 1.5ms", "bool": "it takes no value",
		}[bad.GetFlag().Value.Type()]
		err = fmt.Errorf("--%s %q: %s", bad.GetFlag().Name, bad.GetValue(), cmp.Or(want, bad.Unwrap().Error()))
	}
	return fmt.Errorf(`%w; see "%s --help"`, err, cmd.CommandPath())
}

// atMostOne refuses any two of the named flags together.
func atMostOne(flags *pflag.FlagSet, names ...string) error {
	given := slices.DeleteFunc(names, func(name string) bool { return !flags.Changed(name) })
	if len(given) > 1 {
		return fmt.Errorf("--%s and --%s do not go together", given[0], given[1])
	}
	return nil
}

// noArgs refuses any argument, with a hint at what may have been meant.
func noArgs(hint string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unexpected argument %q; %s", args[0], hint)
		}
		return nil
	}
}

// addDebugDirFlag gives cmd the flag --debug-dir.
func addDebugDirFlag(cmd *cobra.Command, dirs *[]string) {
	cmd.Flags().StringArrayVar(dirs, "debug-dir", nil, "look for separate debug files in `DIR` too; repeatable")
	_ = cmd.MarkFlagDirname("debug-dir")
	// The search for debug files skips a mistyped folder. Without this warning, names would be
	// missing with no explanation.
	cmd.PersistentPreRun = func(*cobra.Command, []string) {
		for _, dir := range *dirs {
			if info, err := os.Stat(dir); err != nil || !info.IsDir() {
				warnTo(cmd)(fmt.Sprintf("--debug-dir %q is not a folder that can be read", dir))
			}
		}
	}
}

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

// addChoice gives cmd such a flag. The words take the place of %s in its usage.
func addChoice(cmd *cobra.Command, value *string, name, short, usage string, words []string) {
	cmd.Flags().VarP(choice{value, words}, name, short, fmt.Sprintf(usage, strings.Join(words, ", ")))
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

// levelFlag is a switch that counts how often it is given. Unlike pflag's counter, it takes =true and =false.
type levelFlag int

func (l *levelFlag) Type() string     { return "bool" }
func (l *levelFlag) IsBoolFlag() bool { return true }
func (l *levelFlag) String() string   { return strconv.FormatBool(*l > 0) }

func (l *levelFlag) Set(text string) error {
	on, err := strconv.ParseBool(text)
	if *l++; !on {
		*l = 0
	}
	return err
}
