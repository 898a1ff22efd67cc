package e2e_test

import (
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// liveServer is a run of testdata/live/server.c. Its job is the program, or the recorder that has started it.
type liveServer struct {
	*job
	program  string
	pid      int
	commands []string
	heard    int // how much of the standard error belongs to commands that are done
}

func startServer(t *testing.T, program string) *liveServer {
	t.Helper()
	return greet(t, startJob(t, []string{program}, asRecorder(t)), program)
}

// greet waits until the server that a job runs has started and told its process id.
func greet(t *testing.T, j *job, program string) *liveServer {
	t.Helper()
	s := &liveServer{job: j, program: program}
	s.pid = figures(t, s.answers(), `pid (\d+)\n`)[0]
	return s
}

// send gives the server commands, and does not wait for them.
func (s *liveServer) send(commands ...string) {
	s.t.Helper()
	s.commands = append(s.commands, commands...)
	if _, err := io.WriteString(s.Input, strings.Join(commands, "\n")+"\n"); err != nil {
		s.t.Fatalf("the server has ended: %+v", s.finish())
	}
}

// idle reports whether all commands are done. The server also says "done" when it starts.
func (s *liveServer) idle() bool {
	return strings.Count(s.Complaint.String(), "done\n") > len(s.commands)
}

// answers waits for the commands that were sent, and returns what the server has told since the last call.
func (s *liveServer) answers() string {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("the server has done %q", s.commands[max(0, len(s.commands)-8):]), func() bool {
		// A recorder may have been killed, so the end of the job says nothing about a server that it started.
		if state := stateOf(s.pid); s.pid == 0 && s.ended() || s.pid != 0 && (state == "" || state == "Z") {
			s.t.Fatalf("the server has ended: %+v", s.finish())
		}
		return s.idle()
	})
	told := s.Complaint.String()[s.heard:]
	s.heard += len(told)
	return told
}

func (s *liveServer) do(commands ...string) string {
	s.t.Helper()
	s.send(commands...)
	return s.answers()
}

// untracedServer returns what the server does with the commands when nobody traces it.
func untracedServer(t testing.TB, program string, commands []string) outcome {
	input := strings.NewReader(strings.Join(commands, "\n") + "\n")
	return startJob(t, []string{program}, asRecorder(t), func(c *exec.Cmd) { c.Stdin = input }).finish()
}

// endUnharmed ends the server, which must give the output and the status of an untraced run.
func (s *liveServer) endUnharmed() outcome {
	s.t.Helper()
	got, want := s.finish(), untracedServer(s.t, s.program, s.commands)
	if got.Stdout != want.Stdout || got.Status != want.Status || !strings.HasSuffix(got.Stdout, "ended\n") {
		s.t.Fatalf("traced: %+v\nuntraced: %+v", got, want)
	}
	return got
}

// tracedServer is a server and its recorder.
type tracedServer struct {
	*liveServer
	recorder attachment
}

// end ends both. It returns the recording and the server's outcome.
func (s tracedServer) end(t *testing.T) (recording, outcome) {
	t.Helper()
	o := s.endUnharmed()
	if s.recorder.job == s.job {
		return recording{o, s.recorder.path}, o
	}
	return s.recorder.end(t), o
}

// serverTracer starts a server that is traced before its first command.
type serverTracer func(t *testing.T, program string, flags ...string) tracedServer

func launchServer(t *testing.T, program string, flags ...string) tracedServer {
	t.Helper()
	j, path := startRecord(t, slices.Concat(flags, []string{"--", program})...)
	return tracedServer{greet(t, j, program), attachment{j, path}}
}

func attachServer(t *testing.T, program string, flags ...string) tracedServer {
	t.Helper()
	s := startServer(t, program)
	return tracedServer{s, attachPatches(t, s.pid, append([]string{"--on-full", "wait"}, flags...)...)}
}

// onBothServers is launchedAndAttached for a test that talks to the server.
func onBothServers(t *testing.T, test func(t *testing.T, trace serverTracer)) {
	t.Run("launched", func(t *testing.T) { test(t, launchServer) })
	t.Run("attached", func(t *testing.T) { test(t, attachServer) })
}

// expectServed runs commands on a traced server, ends it, and compares the recording with its counts.
func (s tracedServer) expectServed(t *testing.T, commands ...string) outcome {
	t.Helper()
	s.do(commands...)
	r, o := s.end(t)
	expectOwnCounts(t, r, o.Stderr)
	return o
}

// lateLibraries returns two libraries for the server, whose functions are called alpha and beta.
func lateLibraries(t *testing.T) (alpha, beta string) {
	return liveProgram(t, "late.c", "-shared", "-fPIC", "-DNAME=alpha", "-DPADDING=16"),
		liveProgram(t, "late.c", "-shared", "-fPIC", "-DNAME=beta", "-DPADDING=100")
}
