// Package attachment gives the rest of gouprobe a part of package perfdata that is no public API. An attachment
// is a blob of up to 128 MiB at the start of a recording, which perf and earlier releases skip.
//
// Package perfdata sets the functions, so a caller must import that too.
package attachment

import "io"

var (
	// Copy copies a recording to out, with attachments in place of any that it has. The recording may be
	// perf's own, and cut or unfinished. It keeps its mode and all its records, byte for byte.
	Copy func(out io.Writer, recording *io.SectionReader, attachments [][]byte) error

	// Of returns the attachments that a *perfdata.Reader has found. They are known once its Next has
	// first returned. A damaged one is left out, with a warning.
	Of func(reader any) [][]byte
)
