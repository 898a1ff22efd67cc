package tracepoint

import (
	"reflect"
	"strings"
	"testing"
)

const text = `name: demo
ID: 1234
format:
	field:unsigned short common_type;	offset:0;	size:2;	signed:0;

	field:s16 small;	offset:2;	size:2;	signed:1;
	field:char comm[TASK_COMM_LEN];	offset:4;	size:4;	signed:0;
	field:__data_loc char[] path;	offset:8;	size:4;	signed:1;
	field:__rel_loc char[] near;	offset:12;	size:4;	signed:1;
	field:__data_loc char[] faulted;	offset:16;	size:4;	signed:1;
	field:u8 pair[2];	offset:20;	size:2;	signed:0;
	field:__data_loc cpumask_t mask;	offset:16;	size:4;	signed:0;
	field:const char * pointer;	offset:22;	size:8;	signed:0;
	field:char rest[];	offset:30;	size:0;	signed:0;

print fmt: "small=%d", REC->small
`

const raw = "\xd2\x04\xfe\xffabcd\x1e\x00\x03\x00\x11\x00\x02\x00\x1e\x00\x00\x00\x01\x02\x10\x00\x00\x00\x00\x00\x00\x80/a\x00b\x00"

func parse(t testing.TB, system, text string) *Format {
	t.Helper()
	f, err := Parse(system, text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestValues(t *testing.T) {
	f := parse(t, "sys", text)
	for name, want := range map[string]int64{"common_type": 1234, "small": -2, "pointer": -1<<63 + 16} {
		if got, ok := f.Field(name).Int([]byte(raw)); !ok || got != want {
			t.Errorf("%s = %d, %v; want %d", name, got, ok, want)
		}
	}
	for name, want := range map[string]string{"comm": "abcd", "path": "/a", "near": "b", "rest": "/a", "faulted": ""} {
		if got, ok := f.Field(name).Text([]byte(raw)); !f.Field(name).IsString() || string(got) != want || ok != (want != "") {
			t.Errorf("%s = %q, %v; want %q", name, got, ok, want)
		}
	}
	if got, want := *f.Field("pair"), (Field{Name: "pair", Type: "u8", Kind: Array, Offset: 20, Size: 2, Len: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if f.Field("pointer").IsString() || f.Field("absent") != nil {
		t.Error("a pointer is a string, or an absent field is there")
	}
	for _, name := range []string{"path", "near", "pointer", "rest"} {
		if b, ok := f.Field(name).Bytes([]byte(raw[:29])); ok {
			t.Errorf("%s = %q beyond the data", name, b)
		}
	}
}

func TestTextIsKept(t *testing.T) {
	f := parse(t, "sys", text)
	want := strings.NewReplacer("name: demo", "name: other", "ID: 1234", "ID: 7").Replace(text)
	if got := f.Renamed("new", "other", 7).Text(); got != want || f.Text() != text {
		t.Errorf("got\n%s\nand\n%s", got, f.Text())
	}
	if f.Field("comm").Name = "task"; !strings.Contains(f.Text(), "char task[];") {
		t.Errorf("the edit is not in\n%s", f.Text())
	}
}

func TestBadFormats(t *testing.T) {
	for _, edit := range [][2]string{{"name: demo", ""}, {"1234", "x"}, {"offset:2;", "offset:-2;"}, {"size:8", "size:99999999"}, {"s16 small", ""}} {
		if _, err := Parse("sys", strings.Replace(text, edit[0], edit[1], 1)); err == nil {
			t.Errorf("accepted %q for %q", edit[1], edit[0])
		}
	}
}

func FuzzFormat(f *testing.F) {
	f.Add(text, []byte(raw))
	f.Fuzz(func(t *testing.T, text string, raw []byte) {
		format, err := Parse("sys", text)
		if err != nil {
			return
		}
		for i := range format.Fields {
			format.Fields[i].Int(raw)
			format.Fields[i].Text(raw)
		}
		if again := parse(t, format.System, format.Text()); !reflect.DeepEqual(again.Fields, format.Fields) {
			t.Errorf("%+v became %+v", format.Fields, again.Fields)
		}
	})
}
