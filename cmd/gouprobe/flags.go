package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// explainFlagError replaces the complaints of Go's parsers by what the flag takes.
func explainFlagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		want := map[string]string{"int": "want a whole number", "bool": "it takes no value"}[bad.GetFlag().Value.Type()]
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
	return func(cmd *cobra.Command, args []string) error {
		if err := refuseStrayID(cmd.Flags(), args); err != nil {
			return err
		}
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
