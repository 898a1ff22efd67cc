package main

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/host/outfile"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/profile"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

func newPprofCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pprof [-i FILE...] [-o FILE | --http[=HOST:PORT]]",
		Short: "Write a pprof profile, or open it in pprof's viewer",
		Long: `Write a pprof profile that needs no binaries. Its sample types are calls and
wall; flat is self time and cum is inclusive time. A recording with --off-cpu
also has running, off-cpu, blocked and preempted. Samples have the labels host,
pid, tid and comm; event if they are not calls; recording if there are several.`,
		Example: `  gouprobe pprof && go tool pprof -top profile.pb.gz
  go tool pprof -sample_index=calls -list parse profile.pb.gz
  go tool pprof -sample_index=off-cpu -top profile.pb.gz
  gouprobe pprof -i hosts/*.data && go tool pprof -tags profile.pb.gz
  gouprobe pprof --http            open the viewer in a browser
  gouprobe pprof --http=:8080      the same, on a port of your choice`,
	}
	var path, address string
	flags := cmd.Flags()
	flags.StringVarP(&path, "output", "o", "profile.pb.gz", "write `FILE`; - is the standard output")
	flags.StringVar(&address, "http", "", "serve pprof's viewer at `HOST:PORT` instead")
	flags.Lookup("http").NoOptDefVal = "localhost:0"
	src := addInputFlags(cmd)
	takeSeveral(cmd, src)

	// pprof's own spelling is "--http :8080", which the flag parser takes for an argument.
	others := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if address == flags.Lookup("http").NoOptDefVal {
			if i := slices.IndexFunc(args, isAddress); i >= 0 {
				address, args = args[i], slices.Concat(args[:i], args[i+1:])
			}
		}
		return others(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := atMostOne(flags, "output", "http"); err != nil {
			return err
		}
		if flags.Changed("http") {
			return servePprof(cmd, *src, address)
		}
		return convert(cmd, *src, conversion{path: path, write: profile.Pprof, next: "go tool pprof -top %s"})
	}
	return cmd
}

// isAddress tells an argument that is meant for --http from one that is a further recording.
func isAddress(arg string) bool {
	_, err := os.Lstat(arg)
	return err != nil && strings.Contains(arg, ":")
}

func servePprof(cmd *cobra.Command, src stream.Source, address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fmt.Errorf("--http %q: want HOST:PORT or :PORT, such as :8080", address)
	}
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	// Open no browser when run from a script, or as root.
	return profile.Serve(events, address, output.Describe(cmd.ErrOrStderr()).Width > 0 && os.Geteuid() != 0)
}

// newPerfToProfileCommand returns the program that pprof runs when it is given a perf.data.
func newPerfToProfileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "perf_to_profile -i FILE -o FILE [-f]",
		Short:   "Convert a perf.data to a pprof profile",
		Long:    "Convert a perf.data to a pprof profile. pprof runs this program when it is on PATH.",
		Example: "  go tool pprof -top perf.data",
		Args:    noArgs("name a recording with -i FILE"),
	}
	var (
		src   stream.Source
		path  string
		force bool
	)
	cmd.Flags().StringVarP(&src.Path, "input", "i", "perf.data", "read `FILE`")
	cmd.Flags().StringVarP(&path, "output", "o", "", "write `FILE`")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "replace the output if it exists")
	_ = cmd.MarkFlagRequired("output")
	src.Options.Warn = warnTo(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := os.Lstat(path); err == nil && !force {
			return fmt.Errorf("%q exists; replace it with -f", path)
		}
		return convert(cmd, src, conversion{path: path, write: profile.Pprof, create: outfile.Fill})
	}
	return cmd
}
