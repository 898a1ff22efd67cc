package e2e_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

func topCommand(args ...string) []string {
	return append([]string{gouprobePath, "top", "--engine=patch", "--interval=100ms"}, args...)
}

func TestTopPrintsPlainTables(t *testing.T) {
	usePatches(t)
	dir := openDir(t)
	j := startJob(t, topCommand("--", requestsProgram(t), "1000", "again"), asRecorder(t), func(c *exec.Cmd) { c.Dir = dir })
	j.awaitMatch(`^ *1000 .* handle$`)
	j.awaitMatch(`^ *1 .* 1 >\S+s +await_line$`)
	j.typeIn("\n")
	o := j.finish()
	_, last, _ := strings.Cut(o.Stdout, "# in all")
	expectMatches(t, last, `^ *2000 .* handle$`, `^ *1 +\d\S+s .* main$`)
	if files, _ := os.ReadDir(dir); o.Status != 7 || o.Stderr != "" || len(files) > 0 || strings.Contains(o.Stdout, "\x1b") {
		t.Errorf("left the files %v, and %+v", files, o)
	}
}

func TestTopTakesTheFiltersOfRecord(t *testing.T) {
	usePatches(t)
	o := startJob(t, topCommand("--root", "handle", "--where", "req.verb == SCAN", "--", requestsProgram(t), "1000"), asRecorder(t)).finish()
	_, last, _ := strings.Cut(o.Stdout, "# in all")
	expectMatches(t, last, `^ *1 .* handle$`, `^ *4 .* walk$`, `^ *1 .* lookup$`)
}

// terminalJob is top in a pseudo-terminal.
type terminalJob struct {
	*job
	terminal *os.File // the side that top has
	mode     unix.Termios
}

func startOnTerminal(t *testing.T, argv []string) terminalJob {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { _, _ = terminal.Close(), master.Close() })
	j := terminalJob{terminal: terminal}
	j.resize(t, 100, 30)
	j.mode = j.modeNow(t)
	j.job = startJob(t, argv, asRecorder(t), func(c *exec.Cmd) {
		c.Stdin, c.Stdout, c.Stderr, c.SysProcAttr.Setctty = terminal, terminal, terminal, true
		c.Env = append(os.Environ(), "TERM=xterm", "NO_COLOR=1")
	})
	go func() { _, _ = io.Copy(&j.Out, master) }()
	j.Input = keptOpen{master}
	return j
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }

func (j terminalJob) resize(t *testing.T, width, height uint16) {
	check(t, unix.IoctlSetWinsize(int(j.terminal.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: width, Row: height}))
}

func (j terminalJob) modeNow(t *testing.T) unix.Termios {
	mode, err := unix.IoctlGetTermios(int(j.terminal.Fd()), unix.TCGETS)
	check(t, err)
	return *mode
}

var (
	frameSyntax = regexp.MustCompile(`\x1b\[\?7l([^\n]*?)\x1b\[\?7h`)
	lineStart   = regexp.MustCompile(`\x1b\[\d+H\x1b\[2K`)
	styles      = regexp.MustCompile(`\x1b\[\d*m`)
)

// awaitFrame waits for the latest frame to match a pattern, and returns its lines.
func (j terminalJob) awaitFrame(pattern string) (lines []string) {
	j.t.Helper()
	eventually(j.t, "the terminal shows "+pattern, func() bool {
		if frames := frameSyntax.FindAllStringSubmatch(j.Out.String(), -1); frames != nil {
			lines = lineStart.Split(styles.ReplaceAllString(frames[len(frames)-1][1], ""), -1)[1:]
		}
		return regexp.MustCompile("(?m)" + pattern).MatchString(strings.Join(lines, "\n"))
	})
	return lines
}

// end checks that the terminal is as it was, and returns the status and the last table.
func (j terminalJob) end(t *testing.T) (status int, table string) {
	status = j.finish().Status
	j.awaitMatch(`# in all(?s:.*)\r\n\r\n`)
	frames, table, _ := strings.Cut(j.Out.String(), "# in all")
	if j.modeNow(t) != j.mode || strings.LastIndex(frames, "\x1b[r") < strings.LastIndex(frames, "\x1b[1;") {
		t.Errorf("the terminal is left in another mode, or scrolls only in part: %q", frames)
	}
	return status, strings.ReplaceAll(table, "\r", "")
}

func TestTopLeavesTheTerminalToItsCommand(t *testing.T) {
	usePatches(t)
	j := startOnTerminal(t, topCommand("--", requestsProgram(t), "1000", "again"))
	j.awaitFrame(`^ *1000 .* handle$`)
	j.typeIn("q\n")
	j.awaitFrame(`^ *2000 .* handle$`)
	j.await("GET 1498")
	j.resize(t, 50, 9)
	lines := j.awaitFrame(`^and \d more$`)
	for _, line := range lines {
		if utf8.RuneCountInString(line) > 50 || len(lines) != 6 {
			t.Errorf("too large for the terminal:\n%s", strings.Join(lines, "\n"))
		}
	}
	j.typeIn("\x03") // Ctrl-C
	if status, table := j.end(t); status != 128+int(syscall.SIGINT) || !regexp.MustCompile(`(?m)^ *2000 .* handle$`).MatchString(table) {
		t.Errorf("status %d and\n%s", status, table)
	}
}

func TestTopOfARunningProcess(t *testing.T) {
	usePatches(t)
	needAttaching(t)
	target := startJob(t, []string{requestsProgram(t), "1000", "again"}, asRecorder(t))
	target.await("GET 749")
	pid := target.Process.Pid
	code := programCode(t, pid)
	before := code.read(t, pid)
	expectDetached := func() {
		t.Helper()
		if !bytes.Equal(code.read(t, pid), before) || underPtrace(pid) {
			t.Fatal("the target is still traced")
		}
	}

	j := startOnTerminal(t, topCommand("-p", fmt.Sprint(pid)))
	j.awaitFrame(`by total +q quit`)
	target.typeIn("\n")
	j.awaitFrame(`^ *1000 .* handle$(?s:.*)`)
	j.typeIn("S")
	j.awaitFrame(`by calls .*\n.*\n *1000 .* handle$`)
	j.awaitFrame(`^ *1 .* 1 \S* +await_line$`)
	j.typeIn("r")
	j.awaitFrame(`since the reset.*\n.*\n.* await_line\n\n`)
	target.typeIn("\n")
	j.awaitFrame(`^ *1000 .* handle$`)
	j.typeIn("q")
	if status, table := j.end(t); status != 0 || !regexp.MustCompile(`(?m)^ *1000 .* handle$`).MatchString(table) {
		t.Errorf("status %d and\n%s", status, table)
	}
	expectDetached()

	closed, out, err := os.Pipe()
	check(t, err)
	check(t, closed.Close())
	if o := startJob(t, topCommand("-p", fmt.Sprint(pid)), asRecorder(t), func(c *exec.Cmd) { c.Stdout = out }).finish(); o.Status != 0 {
		t.Errorf("with a closed output: %+v", o)
	}
	check(t, out.Close())
	expectDetached()
	if o := target.finish(); o.Status != 7 || !strings.Contains(o.Stdout, "GET 2247") {
		t.Errorf("the target: %+v", o)
	}
}
