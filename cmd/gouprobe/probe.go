package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/uprobe/probecmd"
)

const probeHelp = `Show what can be probed in a program or a library, and manage lasting probes.

"gouprobe record -e SPEC" needs no lasting probe. Add one for perf or another tool to use.
-F, -L, -V and -D only read the file, and need no privileges.

A SPEC is [[GROUP:]NAME=]PLACE [VALUE...], as in perf probe:

  PLACE   func   func%return   func+OFFSET   func:LINE   func@file.c   file.c:LINE
          0xADDRESS   @+FILE_OFFSET   sdt_PROVIDER:NAME
  VALUE   var   p->field   a[2]   $params   $vars   $retval   name=%cx   +8(%di):u32   s:string`

const probeExamples = `  gouprobe probe -x ./app -F 'parse*'        functions and markers
  gouprobe probe -x ./app -L parse           the lines that can be probed
  gouprobe probe -x ./app -V parse:4         the variables at one of them
  gouprobe probe -x ./app -D 'parse:4 len'   the definition, without adding it
  gouprobe probe -x ./app 'parse:4 len'      add probe_app:parse_L4
  gouprobe probe --list
  gouprobe probe --del 'probe_app:*'`

func newProbeCommand() *cobra.Command {
	var c probecmd.Command
	var funcs, list, lines string
	var vars, definitions, add, del []string
	cmd := &cobra.Command{
		Use:     "probe [-x OBJECT] -F [GLOB] | -L FUNC | -V SPEC | -D SPEC | [--add] SPEC | --list | --del GLOB",
		Short:   "Show what can be probed, and manage probes that perf can use",
		Long:    probeHelp,
		Example: probeExamples,

		DisableFlagsInUseLine: true,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&c.Object, "object", "x", "", "the program or library: a `PATH`, or a name such as bash or libc.so.6")
	flags.StringVarP(&funcs, "funcs", "F", "", "list the functions and markers that match `GLOB`")
	flags.StringVarP(&lines, "line", "L", "", "show the lines of `FUNC` or FILE, all or :FIRST-LAST")
	flags.StringArrayVarP(&vars, "vars", "V", nil, "list the variables at `SPEC`; repeatable")
	flags.StringArrayVarP(&definitions, "definition", "D", nil, "print the tracefs lines for `SPEC`; repeatable")
	flags.StringArrayVarP(&add, "add", "a", nil, "add a lasting probe at `SPEC`; repeatable")
	flags.StringVarP(&list, "list", "l", "", "list the lasting probes that match `GLOB`")
	flags.StringArrayVarP(&del, "del", "d", nil, "remove the lasting probes that match `GLOB`, as in [GROUP:]NAME")
	flags.BoolVarP(&c.Force, "force", "f", false, "make %return a uretprobe, which may crash the program; number a name that is taken")
	flags.BoolVar(&c.NoDemangle, "no-demangle", false, "list symbols as they are in the file")
	addDebugDirFlag(cmd, &c.DebugDirs)
	flags.Lookup("funcs").NoOptDefVal = "*"
	flags.Lookup("list").NoOptDefVal = "*"

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, change := range []string{"add", "del"} { // --add and --del may be combined
			if err := atMostOne(flags, "funcs", "line", "vars", "definition", "list", change); err != nil {
				return err
			}
		}
		c.Out, c.Warn = cmd.OutOrStdout(), warnTo(cmd)
		// As in perf, the words without a flag make one argument.
		words := strings.Join(args, " ")
		switch {
		case funcs != "":
			return c.Funcs(cmp.Or(words, funcs))
		case list != "":
			return c.List(cmp.Or(words, list))
		case words != "" && (lines != "" || len(vars)+len(definitions)+len(add) > 0):
			return errors.New("a SPEC with values needs quotes around it")
		case lines != "":
			return c.Lines(lines)
		case len(vars) > 0:
			return each(vars, c.Vars)
		case len(definitions) > 0:
			return c.Definitions(definitions)
		case words != "":
			add = []string{words}
		case len(add)+len(del) == 0:
			return errors.New(`nothing to do; "gouprobe probe --help" has examples`)
		}
		if err := each(del, c.Delete); err != nil || len(add) == 0 {
			return err
		}
		return c.Add(add)
	}
	return cmd
}

func each(texts []string, do func(string) error) error {
	var errs []error
	for _, text := range texts {
		errs = append(errs, do(text))
	}
	return errors.Join(errs...)
}
