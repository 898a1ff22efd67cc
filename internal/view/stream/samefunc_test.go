package stream

import (
	"testing"

	"github.com/gouprobe/gouprobe/report"
)

func TestWhichFunctionsAreTheSame(t *testing.T) {
	in := func(object string) report.Func { return report.Func{Symbol: "f", Object: object} }
	named := func(symbol string) report.Func { return report.Func{Symbol: symbol, Object: "app"} }
	from := func(source string) report.Func { return report.Func{Symbol: "f", Object: "app", Source: source} }
	for _, c := range []struct {
		a, b report.Func
		same bool
	}{
		{in("/srv/app"), in("/opt/v2/app (deleted)"), true},
		{in("/lib/libc-2.31.so"), in("/usr/lib/libc.so.6"), true},
		{in("libz.so.1.2.13"), in("libz.so.1.3"), true},
		{in("app-1.4.2"), in("app_v1.5"), true},
		{in("client"), in("server"), false},
		{in("test-1"), in("test-2"), false},
		{named("_ZN3app5parse17h0123456789abcdefE"), named("_ZN3app5parse17hfedcba9876543210E"), true},
		{named("_RNvCs1234_3app5parse"), named("_RNvCs9876_3app5parse"), true},
		{named("_ZL5parsei.llvm.123"), named("_ZL5parsei.llvm.456"), true},
		{named("_Z5parsei"), named("_Z5parsed"), false},
		{named("parse"), named("parse.part.0"), false},
		{from("/src/a.c:10"), from("/src/a.c:12"), true},
		{from("/src/a/util.c:10"), from("/src/b/util.c:10"), false},
		{from("/src/a.h:3@0x1000"), from("/src/a.h:3@0x2000"), false},
		{from("0x1000"), from("0x2000"), false},
	} {
		if got := identityOf(&c.a) == identityOf(&c.b); got != c.same {
			t.Errorf("%v and %v: the same is %v", c.a, c.b, got)
		}
	}
}
