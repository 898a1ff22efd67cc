package e2e_test

import (
	"bufio"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// The two commands are those that docs/howto.md prints.
func TestSlowCommandOfRedisIsFound(t *testing.T) {
	usePatches(t)
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "howto.md"))
	check(t, err)
	printed := regexp.MustCompile(`(?s)\$ gouprobe record --engine patch -p "\$\(pidof redis-server\)" ([^\n]+)\n.*?\$ gouprobe ([^\n]+)`).FindStringSubmatch(string(page))
	if printed == nil {
		t.Fatal("the page has no such commands")
	}

	server, address := startRedis(t)
	conn, err := net.Dial("tcp", address)
	check(t, err)
	defer func() { _ = conn.Close() }()
	replies := bufio.NewReader(conn)
	ask := func(request, reply string, times int) {
		t.Helper()
		got := make([]byte, times*len(reply))
		_, err := io.WriteString(conn, strings.Repeat(request+"\r\n", times))
		check(t, err)
		if _, err := io.ReadFull(replies, got); err != nil || string(got) != strings.Repeat(reply, times) {
			t.Fatalf("%s: %v, %.50q", request, err, got)
		}
	}
	ask(`EVAL "for i = 1, 30000 do redis.call('SET', 'key:' .. i, 'x') end" 0`, "$-1\r\n", 1)

	a := attachPatches(t, server.Process.Pid, strings.Fields(printed[1])...)
	for round := range 1000 {
		ask("GET key:7", "$1\r\nx\r\n", 100)
		if round == 617 {
			ask("KEYS *:user:*", "*0\r\n", 1)
		}
	}
	r := a.detach(t)
	info, err := os.Stat(r.Path)
	if check(t, err); info.Size() >= 10e6 || !strings.Contains(r.Stderr, " 0 lost") {
		t.Errorf("the file has %d bytes:\n%s", info.Size(), r.Stderr)
	}
	// On a busy machine, other commands are slow too, when they are preempted.
	graph := gouprobe(t, append(strings.Fields(printed[2]), "-i", r.Path)...)
	if !regexp.MustCompile(`(?s)\n +1 [^\n]* keysCommand\n.*? 30000 [^\n]* stringmatchlen\n`).MatchString(graph) {
		t.Errorf("the slow command is not shown:\n%s", graph)
	}
	t.Logf("%s%s", r.Stderr, graph)
}
