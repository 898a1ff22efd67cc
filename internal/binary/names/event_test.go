package names

import "testing"

func TestEvent(t *testing.T) {
	for _, c := range [][3]string{
		{"/srv/app", "parse", "probe_app:parse"},
		{"/lib/libc.so.6", "fopen", "probe_libc:fopen"},
		{"/a b/my app", "f<a, unsigned int>::operator new\n", `probe_my:f<a,unsigned_int>::operator_new\n`},
	} {
		if got := Event(c[0], c[1]); got != c[2] {
			t.Errorf("got %s, want %s", got, c[2])
		}
	}
}
