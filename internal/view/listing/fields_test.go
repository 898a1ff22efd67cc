package listing

import "testing"

func TestFields(t *testing.T) {
	for list, want := range map[string]string{
		"time,comm": "comm,time", "+pid,-cpu,-period,-dso,-symoff": "comm,pid,tid,time,event,trace,ip,sym",
		"": "", "tme": "", "+pid,cpu": "", "pid,-cpu": "", "time,sym": "",
	} {
		f := DefaultFields
		if err := f.Set(list); (err != nil) != (want == "") || err == nil && f.String() != want {
			t.Errorf("%q: got %q and %v, want %q", list, &f, err, want)
		}
	}
}
