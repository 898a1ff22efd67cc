package patch

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
)

// serveLoader patches what a thread's loader has mapped, and then lets the thread go on. It does not block.
func (t *tracer) serveLoader(s *stream) {
	t.loaders.Go(func() {
		var th *thread
		if !t.do(func() { th = t.threads[s.tid] }) || th == nil || th.stream != s {
			return
		}
		if t.follower != nil {
			t.follower.Waiting(th.tid)
		}
		t.update(th, func(number uint64, args ...uint64) (uint64, error) { return t.ask(s, number, args) }, t.do)
		t.drain.release(s)
	})
}

// ask has a thread that waits in its loader's routine make a system call.
func (t *tracer) ask(s *stream, number uint64, args []uint64) (result uint64, err error) {
	answered := false
	alive := t.drain.with(s, func(r *arena.Ring) { r.Ask(number, args...) })
	for pause := 20 * time.Microsecond; alive && !answered; pause = min(pause*5/4, longestPause) {
		sleep(pause)
		alive = t.drain.with(s, func(r *arena.Ring) { answered, result = r.Held(), r.Answer() })
	}
	if !alive {
		return 0, unix.ESRCH
	}
	return ptrace.Result(result)
}
