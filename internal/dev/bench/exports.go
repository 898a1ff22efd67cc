package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// exportMemory measures each format that the help names. One program has arguments at every call, and
// the other has many functions and deep stacks.
func (b *bench) exportMemory() {
	const calls, limit = 20_000_000, 300
	formats := regexp.MustCompile(`(?m)^  gouprobe export --format (\w+)`).FindAllStringSubmatch(b.output(b.gouprobe, "export", "--help").stdout, -1)
	if len(formats) == 0 {
		b.fail(errors.New("the help of export names no formats"))
	}
	for _, program := range []struct {
		name    string
		command []string
	}{
		{"a tiny function", []string{b.tiny(), strconv.Itoa(calls)}},
		{"SQLite", []string{b.sqlite(), "70000", "time"}},
	} {
		b.patched("export.data", nil, program.command...)
		written := b.callsIn("export.data")
		b.wantCalls("gouprobe", written, calls)
		for _, format := range formats {
			output := os.DevNull
			if format[1] == "ctf" { // a folder
				output = b.path("export.data.ctf")
			}
			u := b.exec(false, b.view("export", "export.data", "--format", format[1], "-o", output)...)
			b.row(fmt.Sprintf("`export --format %s`, %.0f million calls of %s", format[1], written/1e6, program.name),
				fmt.Sprintf("%.0f MB resident; %s s", u.megabytes, number(u.seconds)), "", "", "", fmt.Sprintf("under %d MB", limit), u.megabytes < limit)
		}
	}
}
