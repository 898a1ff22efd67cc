package syscalls

import (
	"math"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestTheTableIsWellFormed(t *testing.T) {
	form := regexp.MustCompile(`^$|^\w+( \?|( \w+:[iIuUxXp]){0,6})$`)
	for number, text := range signatures {
		if !form.MatchString(text) {
			t.Errorf("%d: %q", number, text)
		}
	}
}

func TestNamesAreThoseOfTheKernelsHeader(t *testing.T) {
	header, err := os.ReadFile("/usr/include/x86_64-linux-gnu/asm/unistd_64.h")
	if err != nil {
		testenv.Missing(t, "the kernel's headers are not installed: %v", err)
	}
	defined := regexp.MustCompile(`#define __NR_(\w+) (\d+)`).FindAllStringSubmatch(string(header), -1)
	known := map[string]string{}
	for number := range int64(len(signatures)) {
		known[Of(UnknownABI, number).Name] = Of(Native, number).Name
	}
	compared := 0
	for _, m := range defined {
		name, ok := known[Prefix+m[2]]
		if !ok { // the header may be newer than the table
			continue
		}
		if compared++; name != Prefix+m[1] {
			t.Errorf("%s is %s, not %s", m[2], m[1], name)
		}
	}
	if compared < 300 {
		t.Errorf("only %d of the header's %d numbers were compared", compared, len(defined))
	}
}

func TestCallsAsText(t *testing.T) {
	regs := [MaxArgs]uint64{1<<32 - 100, 0x1000, 0xdead_0000_0041, math.MaxUint64, 5, 6}
	const raw = "(arg1=0xffffff9c arg2=0x1000 arg3=0xdead00000041 arg4=0xffffffffffffffff arg5=0x5 arg6=0x6)"
	for _, c := range []struct {
		abi         ABI
		number, ret int64
		want        string
	}{
		{Native, unix.SYS_OPENAT, -2, "sys_openat(dfd=-100 filename=0x1000 flags=0x41 mode=0xffffffff) ENOENT"},
		{Native, unix.SYS_BRK, 0x5000, "sys_brk(brk=0xffffff9c) 0x5000"},
		{Native, unix.SYS_BRK, -12, "sys_brk(brk=0xffffff9c) ENOMEM"},
		{Native, unix.SYS_PAUSE, -514, "sys_pause() ERESTARTNOHAND"},
		{Native, unix.SYS_GETPID, -4000, "sys_getpid() -4000"},
		{Native, 400, -38, "sys_400" + raw + " ENOSYS"},
		{Native, -5, -38, "sys_-5" + raw + " ENOSYS"},
		{I386, unix.SYS_CLOSE, 7, "sys_i386_3" + raw + " 7"},
		{UnknownABI, unix.SYS_CLOSE, 7, "sys_3" + raw + " 7"},
	} {
		s := Of(c.abi, c.number)
		var args []string
		for _, v := range s.AppendArgs(nil, &regs) {
			args = append(args, v.Name+"="+string(v.AppendText(nil)))
		}
		if got := s.Name + "(" + strings.Join(args, " ") + ") " + string(s.Result(c.ret).AppendText(nil)); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}
