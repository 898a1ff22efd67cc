package main

import (
	"slices"
	"strings"
	"testing"
)

func TestFlagsTakeWhatPeopleType(t *testing.T) {
	for _, c := range [][4]string{
		{"record", "pid", "1, 2", "1 2"}, {"record", "pid", "1\n2\n", "1 2"}, {"record", "tid", "  1  2,", "1 2"},
		{"report", "pid", "1\r\n2", "1 2"}, {"script", "tid", "1, 2", "1 2"},
		{"record", "duration", "1", "1s"}, {"record", "duration", "2 min", "2m0s"}, {"script", "min-duration", "0.5", "500ms"},
		{"record", "string-len", "1k", "1024"}, {"record", "string-len", "0x20", "32"}, {"record", "max-size", "1 MB", "1048576"},
		{"script", "comm", "x, app", "x, app,app"}, {"script", "comm", "Web Content\napp\n", "Web Content,app"},
		{"script", "comm", `x, "a,b"`, "x,a,b"}, {"script", "fields", "comm, tid", "comm,tid"},
	} {
		cmd, _, _ := newRootCommand().Find(c[:1])
		if err := cmd.Flags().Set(c[1], c[2]); err != nil || cmd.Flag(c[1]).Value.String() != c[3] {
			t.Errorf("%s --%s %q is %q, %v; want %q", c[0], c[1], c[2], cmd.Flag(c[1]).Value, err, c[3])
		}
	}
}

func TestListItems(t *testing.T) {
	for text, want := range map[string][]string{
		"a,b": {"a", "b"}, "a*, ns::b": {"a*", "ns::b"}, "f<int, char>,g": {"f<int, char>", "g"},
		"f(int, char)": {"f(int, char)"}, "main.F[int,string]": {"main.F[int,string]"},
		"X::operator,": nil, "*int, char*": nil, "f<int,*": nil, "*int,char>*": nil,
	} {
		if got := listItems(text); !slices.Equal(got, want) {
			t.Errorf("%q: %q, want %q", text, got, want)
		}
	}
}

func FuzzLists(f *testing.F) {
	f.Add("1, 2\n\"a,<b\"")
	f.Fuzz(func(t *testing.T, text string) {
		var ids, again idList
		if ids.Set(text) == nil && (again.Set(ids.String()) != nil || !slices.Equal(ids, again)) {
			t.Errorf("%q is %v, and then %v", text, ids, again)
		}
		var comms nameList
		if comms.Set(text) == nil && len(comms) == 0 && strings.Trim(text, "\r\n") != "" {
			t.Errorf("%q has no name", text)
		}
		for _, item := range listItems(text) {
			if item == "" || !strings.Contains(text, item) {
				t.Errorf("%q has the item %q", text, item)
			}
		}
	})
}
