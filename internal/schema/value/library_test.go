package value

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestPrintfFormats(t *testing.T) {
	for format, want := range map[string]string{
		"plain %% %m":              "",
		"%-+ #0'5d %hhu %hx %zi":   "i32 u8 x16 i64",
		"%*.*s %ls %lc %n":         "i32 i32 sz64 p64 u32 p64",
		"%f %lf %Lf %llg %a":       "f64 f64 f80 f80 f64",
		"%3$s %1$*2$d %3$p":        "i32 i32 sz64",
		"%d %y %d":                 "i32 ...",
		"%d %5.":                   "i32 ...",
		"%1$d %3$d":                "i32 ...",
		"%1$d %2$d %2$f":           "i32 ...",
		"%1$d %d":                  "...",
		"%99999999999999999999$d ": "...",
	} {
		args, whole := parsePrintf(format)
		var got []string
		for _, a := range args {
			got = append(got, fmt.Sprint(a.form, a.width))
		}
		if !whole {
			got = append(got, "...")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: %q", format, got)
		}
	}
}

func word(fetch int) []Bits { return []Bits{{Fetch: fetch, Width: 64}} }

// printfOf decodes the arguments of a format, of which a site has fetched the first limit bytes, one register and one word of stack.
func printfOf(format string, limit int) []Value {
	text := Node{Form: FormCString, Bits: word(0), Data: []int{1}, Len: limit}
	l := Layout{Nodes: []Node{{Form: FormPrintf, Nodes: []Node{text, {Nodes: []Node{{Bits: word(2)}}}, {}, {Nodes: []Node{{Bits: word(3)}}}}}}}
	return l.Decode(nil, nil, [][]byte{{0, 0, 1, 0, 0, 0, 0, 0}, append([]byte(format), 0), {1, 0, 0, 0, 0, 0, 0, 0}, {2, 0, 0, 0, 0, 0, 0, 0}}, nil)
}

func TestWhatWasNotFetchedOfPrintfIsMarked(t *testing.T) {
	for limit, want := range map[int]string{3: "[1, ...]", 4: "[1, ...]", 5: "[1, 0x2, ...]", 64: "[1, 0x2, ?]"} {
		if got := string(printfOf("%d %s %d", limit)[0].AppendText(nil)); got != want {
			t.Errorf("%d bytes: %s", limit, got)
		}
	}
}

func TestAnErrnoThatIsNotKnownIsNotShown(t *testing.T) {
	l := Layout{Nodes: []Node{{Form: FormErrno, Nodes: []Node{{Form: FormInt, Bits: word(0)}, {Form: FormInt, Bits: []Bits{{Fetch: 1, Width: 32}}, Enum: 1}}}}}
	for errno, want := range map[string]string{"\x02\x00\x00\x00": "-1(ENOENT)", "\x00\x01\x00\x00": "-1(256)", "\xff\xff\xff\xff": "-1", "\x00\x00\x00\x00": "-1", "": "-1"} {
		values := l.Decode(nil, &Types{Enums: []map[uint64]string{{2: "ENOENT"}}}, [][]byte{[]byte(strings.Repeat("\xff", 8)), []byte(errno)}, nil)
		if got := string(values[0].AppendText(nil)); got != want {
			t.Errorf("%q: %s", errno, got)
		}
	}
}

func FuzzPrintf(f *testing.F) {
	f.Add("%2$.*1$s %%")
	f.Add("%-08.3Lf %*c %hho")
	f.Fuzz(func(t *testing.T, format string) {
		for _, v := range printfOf(format, len(format)+1) {
			checkHarmless(t, v)
		}
	})
}

func FuzzLayoutOfAPrototype(f *testing.F) {
	for _, form := range []Form{FormIf, FormFlags, FormOctal, FormErrno, FormBuffer, FormText, FormArgv, FormSocket, FormPrintf} {
		for _, count := range []int{1, 2, 4} {
			inner := strings.Repeat(`,{"f":"sz","b":[{"w":64}],"d":[0],"l":9,"v":[{"f":"i","b":[{"w":8}]}]}`, count)[1:]
			f.Add(`{"v":[{"f":"`+string(form)+`","b":[{"w":64}],"e":1,"m":3,"d":[0],"l":16,"c":[{"b":{"w":8},"in":[[1,0]]}],"v":[`+inner+`]}]}`,
				[]byte("\x02\x00%s%f\x00\x00\xffxyz\x00\x00\x00\x00"))
		}
	}
	f.Fuzz(func(t *testing.T, layout string, data []byte) {
		var l Layout
		_ = json.Unmarshal([]byte(layout), &l)
		for _, v := range l.Decode(nil, &Types{Enums: []map[uint64]string{{0: "\x1b", 4: "A"}}}, [][]byte{data, nil}, nil) {
			checkHarmless(t, v)
		}
	})
}
