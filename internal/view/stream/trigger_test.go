package stream

import (
	"fmt"
	"strings"
	"testing"
)

var triggerTexts = map[string]string{ // the function, the duration and the condition, or a part of the error
	"handle>50ms":                        "handle|50ms|",
	"  handle >= 1.5 s ":                 "handle|1.5s|",
	"handle>2":                           "handle|2s|",
	"handle":                             "handle|0s|",
	"crash":                              "|0s|",
	"handle if ret < 0":                  "handle|0s|ret < 0",
	`handle>1ms if len>5 && s == "a if"`: `handle|1ms|len>5 && s == "a if"`,
	"verify":                             "verify|0s|",
	"Pool<std::array<int, 4> >::get>3us": "Pool<std::array<int, 4> >::get|3µs|",
	"take<Box<4>>":                       "take<Box<4>>|0s|",
	"Big::operator>>1ms":                 "Big::operator>|1ms|",
	"sched:sched_switch if prev_pid==1":  "sched:sched_switch|0s|prev_pid==1",
	"":                                   "must start with a function",
	">50ms":                              "must start with a function",
	"if ret < 0":                         "must start with a function",
	"handle>50 parsecs":                  "is no duration",
	"handle>-1ms":                        "is no duration",
	"handle if":                          "expected",
	"handle if ret <":                    "expected",
}

func TestParseTrigger(t *testing.T) {
	for text, want := range triggerTexts {
		got, err := ParseTrigger(text)
		if err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %s", text, err, want)
		} else if err == nil && fmt.Sprint(got.Func, "|", got.longerThan, "|", got.where.text) != want {
			t.Errorf("%q: got %+v; want %s", text, got, want)
		}
	}
}

func FuzzTrigger(f *testing.F) {
	for text := range triggerTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseTrigger(text)
		if err == nil && (got.Func == "" != (got.Text == "crash") || !strings.Contains(text, got.Func) || got.longerThan < 0) {
			t.Errorf("%q: %+v", text, got)
		}
	})
}
