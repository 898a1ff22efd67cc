// Package bundle reads and writes perf's TRACING_DATA: the formats of a
// recording's tracepoints. The layout is that of perf's util/trace-event-info.c.
package bundle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

var le = binary.LittleEndian

const (
	magic = "\x17\x08\x44tracing"

	// These describe ftrace's ring, which no recording holds, but perf's read_header_files requires them.
	headerPage = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n" +
		"\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n" +
		"\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n" +
		"\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n"
	headerEvent = "# compressed entry header\n\ttype_len    :    5 bits\n\ttime_delta  :   27 bits\n\tarray       :   32 bits\n"
)

// Encode returns the bundle of the formats. If several have the same ID, it keeps the first.
func Encode(formats []*tracepoint.Format) []byte {
	systems := map[string][]*tracepoint.Format{}
	seen := map[uint64]bool{}
	for _, f := range formats {
		if !seen[f.ID] {
			seen[f.ID] = true
			systems[f.System] = append(systems[f.System], f)
		}
	}
	b := []byte(magic + "0.6\x00")
	b = append(b, 0, 8)          // little-endian, size of a long
	b = le.AppendUint32(b, 4096) // page size
	b = appendFile(append(b, "header_page\x00"...), headerPage)
	b = appendFile(append(b, "header_event\x00"...), headerEvent)
	b = le.AppendUint32(b, 0) // formats of ftrace itself
	b = le.AppendUint32(b, uint32(len(systems)))
	for _, system := range slices.Sorted(maps.Keys(systems)) {
		b = append(append(b, system...), 0)
		b = le.AppendUint32(b, uint32(len(systems[system])))
		for _, f := range systems[system] {
			b = appendFile(b, f.Text())
		}
	}
	return append(b, make([]byte, 4+4+8)...) // no kallsyms, printk formats or saved command lines
}

func appendFile(b []byte, text string) []byte {
	return append(le.AppendUint64(b, uint64(len(text))), text...)
}

// Decode parses a bundle. Along with an error it returns the
// formats that it could read.
func Decode(data []byte) ([]*tracepoint.Format, error) {
	rest, ok := bytes.CutPrefix(data, []byte(magic))
	if !ok {
		return nil, errors.New("tracing data lacks its magic number")
	}
	c := wire.Cursor{Rest: rest}
	c.CString() // version
	if machine := c.Bytes(1 + 1 + 4); len(machine) > 0 && machine[0] != 0 {
		return nil, errors.New("tracing data is big-endian")
	}
	for range 2 { // header_page, header_event
		c.CString()
		c.Bytes(c.U64())
	}
	var formats []*tracepoint.Format
	var failure error
	parseSystem := func(system string) {
		for n := c.U32(); n > 0 && !c.Short; n-- {
			if f, err := tracepoint.Parse(system, string(c.Bytes(c.U64()))); err != nil {
				failure = err
			} else {
				formats = append(formats, f)
			}
		}
	}
	parseSystem("ftrace")
	for n := c.U32(); n > 0 && !c.Short; n-- {
		parseSystem(c.CString())
	}
	if c.Short {
		failure = errors.New("tracing data is cut short")
	}
	return formats, failure
}
