package main

import (
	"github.com/spf13/cobra"

	"github.com/gouprobe/gouprobe/internal/console"
	"github.com/gouprobe/gouprobe/record"
)

func newDoctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check what this machine allows, and say how to get the rest",
		Long: "Doctor tries what each engine needs, as a recording would: tracefs, capabilities, limits and ptrace.\n" +
			"Its exit status is 0 if this user can record with either engine.",
		Example: "  gouprobe doctor\n  sudo gouprobe doctor",
		Args:    noArgs("doctor takes none"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !console.Findings(cmd.OutOrStdout(), record.Diagnose()) {
				return exitStatus(1)
			}
			return nil
		},
	}
}
