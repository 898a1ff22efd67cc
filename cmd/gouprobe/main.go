// Gouprobe traces the calls and returns of unmodified Linux programs.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/console"
	"github.com/gouprobe/gouprobe/internal/version"
)

func main() {
	root := newRootCommand()
	if filepath.Base(os.Args[0]) == "perf_to_profile" {
		root = newPerfToProfileCommand()
	}
	os.Exit(run(root, os.Args[1:], os.Stdout, os.Stderr))
}

// buildCommands are added by build tags.
var buildCommands []*cobra.Command

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false // the help lists them in the order of use
	cobra.EnableTraverseRunHooks = true
	root := &cobra.Command{
		Use:   "gouprobe",
		Short: "Trace the calls and returns of an unmodified program",
		Long: "gouprobe traces the functions of a program, with their arguments, results and stacks,\n" +
			"by uprobes or by patching it. It writes a perf.data file, and answers questions about it.",
		Example: `  gouprobe record -- ./app         trace every function of app
  gouprobe script --tree           see the calls
  gouprobe report                  see where the time went`,
		Version: version.String(),

		DisableSuggestions: true,
		PersistentPreRun:   func(cmd *cobra.Command, _ []string) { warnOfLists(cmd) },
	}
	root.SetVersionTemplate("gouprobe {{.Version}}\n")
	root.AddCommand(newRecordCommand(), newScriptCommand(), newReportCommand(), newTopCommand(), newPprofCommand(),
		newExportCommand(), newInfoCommand(), newProbeCommand(), newDoctorCommand())
	root.AddCommand(buildCommands...)
	groupFlags(root)
	return root
}

// unknownCommand returns the message for a mistyped command, in the style of gouprobe's other
// errors rather than cobra's.
func unknownCommand(root *cobra.Command, typed string) string {
	var have []string
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			have = append(have, cmd.Name())
		}
	}
	hint := names.Suggest(typed, slices.Values(have))
	return fmt.Sprintf("no command %q%s", typed, cmp.Or(hint, `; "gouprobe --help" lists them`))
}

// exitStatus is an error that sets the exit status and prints no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// withStatus returns err, or else what makes gouprobe exit with the status of the traced command.
func withStatus(status int, err error) error {
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}

// run runs a command line and returns its exit status.
func run(root *cobra.Command, args []string, stdout, stderr io.Writer) (status int) {
	defer func() {
		if fault := recover(); fault != nil {
			console.Say(stderr, fmt.Sprintf("internal error: %v; please report it, with the details that GOUPROBE_DEBUG=1 adds", fault))
			if os.Getenv("GOUPROBE_DEBUG") != "" {
				_, _ = stderr.Write(debug.Stack())
			}
			status = 1
		}
	}()
	debug.SetPanicOnFault(true) // a mapped file may be cut short while it is read
	defer objfile.WatchDownloads(console.Downloads(func(text string) { console.Say(stderr, text) }, false))()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlagError)
	var silent exitStatus
	switch cmd, err := root.ExecuteC(); {
	case err == nil:
		return 0
	case errors.As(err, &silent):
		return int(silent)
	case cmd == root && root.HasSubCommands() && len(args) > 0 && !strings.HasPrefix(args[0], "-"):
		console.Say(stderr, unknownCommand(root, args[0]))
		return 1
	default:
		for _, err := range splitErrors(err) {
			console.Say(stderr, err.Error())
		}
		return 1
	}
}

// splitErrors undoes errors.Join, so that each error is a message of its own.
func splitErrors(err error) (parts []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() { // fmt.Errorf can wrap several errors too, but adds its own text
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		parts = append(parts, splitErrors(part)...)
	}
	return parts
}
