package record

import (
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/record/internal/uprobe"
)

// Finding is the result of one check of the machine.
type Finding struct {
	Topic  string
	Found  string
	Remedy string // "" if all is well
	// Fatal says that Engine can make no recording as things are.
	Fatal bool
	// Engine is EngineUprobe, EnginePatch, or "" for what concerns both.
	Engine string
}

// Diagnose checks, by trying them, the things that each engine needs.
func Diagnose() []Finding {
	var system unix.Utsname
	_ = unix.Uname(&system)
	findings := []Finding{{Topic: "kernel", Found: "Linux " + unix.ByteSliceToString(system.Release[:])}}
	switches := uprobe.CheckSwitches()
	findings = append(findings, Finding{Topic: switches.Topic, Found: switches.Found, Remedy: switches.Remedy})
	for _, name := range []string{EngineUprobe, EnginePatch} {
		for _, f := range engines[name].Diagnose() {
			findings = append(findings, Finding{Topic: f.Topic, Found: f.Found, Remedy: f.Remedy, Fatal: f.Fatal, Engine: name})
		}
	}
	return findings
}
