package record

import "golang.org/x/sys/unix"

// Finding is the result of one check of the machine.
type Finding struct {
	Topic  string
	Found  string
	Remedy string // "" if all is well
	// Fatal says that no recording can be made as things are.
	Fatal bool
}

// Diagnose checks, by trying them, the things that a recording needs.
func Diagnose() []Finding {
	var system unix.Utsname
	_ = unix.Uname(&system)
	findings := []Finding{{Topic: "kernel", Found: "Linux " + unix.ByteSliceToString(system.Release[:])}}
	for _, f := range tracing.Diagnose() {
		findings = append(findings, Finding(f))
	}
	return findings
}
