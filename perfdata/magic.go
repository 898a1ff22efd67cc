package perfdata

import (
	"bytes"
	"errors"
	"fmt"
)

// This file tells the user what a file is, if it is no recording.

// otherFormats are the kinds of file that users mistake for recordings.
var otherFormats = []struct{ magic, cause string }{
	{"2ELIFREP", "it was recorded on a big-endian machine, which is not supported"},
	{"PERFFILE", "it has the format of perf before 3.4, which is not supported"},
	{"\x7fELF", "it is an ELF binary, not a recording; record it first"},
	{"#!", "it is a script, not a recording; record it first"},
	{"\x1f\x8b", "it is compressed with gzip: a pprof profile, or a recording to gunzip first"},
	{zstdMagic, "it is compressed with zstd; unzstd it first"},
	{"\xfd7zXZ", "it is compressed with xz; unxz it first"},
	{"BZh", "it is compressed with bzip2; bunzip2 it first"},
}

// checkMagic says why the first bytes of a file are not those of a recording.
func checkMagic(b []byte) error {
	for _, s := range otherFormats {
		if bytes.HasPrefix(b, []byte(s.magic)) {
			return errors.New(s.cause)
		}
	}
	switch n := min(len(b), len(fileMagic)); {
	case n == 0:
		return errors.New("it is empty")
	case string(b[:n]) != fileMagic[:n]:
		return fmt.Errorf("it is not a perf.data recording: it starts with %q, not %q", b[:n], fileMagic)
	case len(b) < pipeHeaderSize:
		return errCutHeader(len(b))
	}
	return nil
}

func errCutHeader(size int) error {
	return fmt.Errorf("it is cut short at offset %d, within its header", size)
}

var errDirectory = errors.New("it is a directory or part of one; name a file in it, or if it is from " +
	"perf record --threads, join it with perf inject -i DIR -o FILE")
