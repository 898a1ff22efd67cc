package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// redis is a server that listens only on a socket in a folder of its own.
type redis struct {
	*exec.Cmd // the server, or the tracer that has started it
	dir       string
	log       strings.Builder
}

func (r *redis) socket() string { return r.dir + "/socket" }

// startRedis starts a server, after the words of a tracer if there are any. It returns nil on failure.
func (b *bench) startRedis(tracer ...string) *redis {
	server, err := exec.LookPath("redis-server")
	r := &redis{}
	if b.fail(err); b.err == nil {
		r.dir, err = os.MkdirTemp("", "redis") // the work folder's path may be too long for a socket
	}
	if b.fail(err); b.err != nil {
		return nil
	}
	argv := append(tracer, server, "--port", "0", "--unixsocket", r.socket(), "--save", "", "--dir", r.dir)
	r.Cmd = exec.Command(argv[0], argv[1:]...)
	r.Dir, r.Stdout, r.Stderr = b.work, &r.log, &r.log
	if b.fail(r.Start()); b.err != nil {
		_ = os.RemoveAll(r.dir)
		return nil
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("unix", r.socket()); err == nil {
			_ = conn.Close()
			return r
		}
	}
	b.fail(fmt.Errorf("%q does not listen:\n%s", argv, b.stopRedis(r)))
	return nil
}

// stopRedis ends the server, also after a failure, and returns all that it and its tracer have printed.
func (b *bench) stopRedis(r *redis) string {
	if exec.Command("redis-cli", "-s", r.socket(), "shutdown", "nosave").Run() != nil {
		_ = r.Process.Signal(os.Interrupt)
	}
	if err := r.Wait(); err != nil {
		b.fail(fmt.Errorf("%s: %w\n%s", r.Path, err, r.log.String()))
	}
	_ = os.RemoveAll(r.dir)
	return r.log.String()
}

// load returns the command of 50 clients that each wait for a reply before their next request.
func (r *redis) load(flags ...string) []string {
	return append([]string{"redis-benchmark", "-s", r.socket(), "-c", "50", "-t", "set", "-r", "10000", "-q"}, flags...)
}

func (b *bench) redisStop() {
	r := b.startRedis()
	if r == nil {
		return
	}
	defer b.stopRedis(r)
	argv := r.load("-l")
	clients := exec.Command(argv[0], argv[1:]...)
	if b.fail(clients.Start()); b.err != nil {
		return
	}
	defer func() { _, _ = clients.Process.Kill(), clients.Wait() }()

	pid := strconv.Itoa(r.Process.Pid)
	program, err := os.Readlink("/proc/" + pid + "/exe")
	b.fail(err)
	var stops series
	var traced float64
	for range 20 {
		u := b.output(b.gouprobe, "record", "--engine", "patch", "-o", b.fresh("redis.data"), "-p", pid, "--duration", "100ms",
			"-x", program, "-x", "libc.so*")
		b.wantCalls("gouprobe", b.callsIn("redis.data"), 1000)
		traced = b.figure(u.stderr, `from (\d+) functions`)
		stops = append(stops, b.figure(u.stderr, `stopped for at most ([0-9.]+) ms`))
	}
	longest := slices.Max(stops)
	b.row(fmt.Sprintf("patch engine: the longest stop in %d attachments to a busy redis, %.0f functions with libc's", len(stops), traced),
		fmt.Sprintf("%s ms; the median is %s ms", number(longest), number(stops.median())), "", "", "", "≤ 50 ms", longest <= 50)
}

func (b *bench) redisThroughput() {
	const requests = 200_000
	// serve returns thousands of requests a second, and what the tracer has printed.
	serve := func(tracer ...string) (float64, usage) {
		r := b.startRedis(tracer...)
		if r == nil {
			return 0, usage{}
		}
		rate := b.figure(b.output(r.load("-n", strconv.Itoa(requests))...).stdout, `([0-9.]+) requests per second`)
		return rate / 1e3, usage{stderr: b.stopRedis(r)}
	}
	var calls, peerCalls float64
	s := b.inTurn(5,
		func() float64 {
			rate, _ := serve()
			return rate
		},
		func() float64 {
			rate, u := serve(b.gouprobe, "record", "--engine", "patch", "-o", b.fresh("redis.data"), "--")
			if calls = b.callsIn("redis.data"); b.lost(u) > 0 {
				b.fail(fmt.Errorf("gouprobe lost hits: %s", u.stderr))
			}
			b.wantCalls("gouprobe", calls, 10*requests)
			return rate
		},
		func() float64 {
			_ = os.RemoveAll(b.path("uftrace.data"))
			rate, u := serve("uftrace", "record", "-P", ".", "--no-libcall", "-d", b.fresh("uftrace.data"))
			if peerCalls = b.uftraceCalls("uftrace.data"); strings.Contains(u.stderr, "LOST") {
				b.fail(fmt.Errorf("uftrace lost records: %s", u.stderr))
			}
			b.wantCalls("uftrace", peerCalls, 10*requests)
			return rate
		})
	const unit = " thousand/s"
	b.compare(fmt.Sprintf("patch engine: redis's `SET` requests, every function (%.0f calls a request)", calls/requests), unit, s[1],
		"untraced", s[0], 0)
	b.compare("the same", unit, s[1], fmt.Sprintf("%s (%.0f calls a request)", uftracePeer, peerCalls/requests), s[2], 0)
}
