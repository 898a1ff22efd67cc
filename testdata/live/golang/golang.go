// Usage: golang MODE. Each mode needs something of the runtime that a patch could break.
// The output is always the same, and the standard error says how often functions were called.
package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var made atomic.Int64

//go:noinline
func work(n int) int { return 3*n + 1 }

//go:noinline
func calls(n int) {
	for i := range n {
		if work(i) != 3*i+1 {
			panic("wrong result")
		}
	}
	made.Add(int64(n))
}

// descend keeps a pointer into its stack, which the runtime must adjust each time that the stack moves.
//
//go:noinline
func descend(depth int, sum *int) {
	var local [16]int
	if depth > 1 {
		descend(depth-1, &local[depth%16])
	} else {
		runtime.Gosched()
	}
	*sum += local[depth%16] + depth
}

func stacks() {
	const goroutines, depth = 20, 1000
	var sums [goroutines]int
	var all sync.WaitGroup
	for i := range sums {
		all.Go(func() {
			descend(depth, &sums[i])
			runtime.GC() // it shrinks the stack
			descend(depth, &sums[i])
			calls(10)
		})
	}
	all.Wait()
	fmt.Println(sums)
	fmt.Fprintf(os.Stderr, "made %d calls of main.descend\n", 2*goroutines*depth)
}

type node struct {
	value int
	next  *node
}

// follow has no stack check, so only a signal can preempt a loop around it.
//
//go:noinline
func follow(n *node, steps int) *node {
	for range steps {
		n = n.next
	}
	return n
}

// In each collection, only a register or the stack of a preempted loop points to its nodes.
func preemption() {
	var stop atomic.Bool
	var followed atomic.Int64
	var started, all sync.WaitGroup
	for range 2 {
		started.Add(1)
		all.Go(func() {
			n := &node{1, &node{value: 1}}
			n.next.next = n
			runtime.AddCleanup(n, func(int) {
				if !stop.Load() {
					panic("a live node was collected")
				}
			}, 0)
			started.Done()
			count := 0
			for ; !stop.Load(); count += n.value {
				n = follow(n, 101)
			}
			followed.Add(int64(count))
		})
	}
	started.Wait()
	for range 4 {
		runtime.GC()
		calls(10)
	}
	stop.Store(true)
	all.Wait()
	fmt.Fprintf(os.Stderr, "made %d calls of main.follow\n", followed.Load())
}

//go:noinline
func getter(n *node) int { return n.value }

//go:noinline
func second(n *node) int {
	calls(1)
	return n.next.value
}

// recovered returns the panic of a call, and this program's functions and lines on the stack at that time.
//
//go:noinline
func recovered(f func(*node) int, n *node) (story string) {
	defer func() {
		story = fmt.Sprint(recover())
		pcs := make([]uintptr, 32)
		for frames, more := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)]), true; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); strings.HasPrefix(frame.Function, "main.") {
				story += fmt.Sprintf(" %s:%d", frame.Function, frame.Line)
			}
		}
	}()
	f(n)
	return ""
}

func panics() {
	const rounds = 100
	stories := map[string]int{}
	for range rounds {
		stories[recovered(getter, nil)]++
		stories[recovered(getter, &node{})]++
		stories[recovered(second, &node{})]++
	}
	fmt.Println(stories)
	fmt.Fprintf(os.Stderr, "began %d calls of main.getter\nbegan %d calls of main.second\nmade %d calls of main.recovered\n",
		2*rounds, rounds, 3*rounds)
}

var sink int

func profiled() {
	for began := time.Now(); time.Since(began) < 100*time.Millisecond; {
		calls(100)
		for i := range 20000 {
			sink += i
		}
	}
}

func profile() {
	for range 50 { // a busy machine may give one round no sample
		var packed bytes.Buffer
		must(pprof.StartCPUProfile(&packed))
		profiled()
		pprof.StopCPUProfile()
		unpacked, err := gzip.NewReader(&packed)
		must(err)
		data, err := io.ReadAll(unpacked)
		if must(err); bytes.Contains(data, []byte("main.profiled")) {
			return
		}
	}
	panic("no profile has a sample of main.profiled")
}

func children() {
	for range 2 {
		child := exec.Command(os.Args[0], "plain")
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		must(child.Run())
		calls(10)
	}
	fmt.Println(exec.Command("/nonexistent").Run())
}

// serve is busy in every way until its input ends.
func serve() {
	var stop atomic.Bool
	var all sync.WaitGroup
	for range 3 {
		all.Go(func() {
			for ; !stop.Load(); time.Sleep(time.Millisecond) {
				done := make(chan int)
				go func() {
					sum := 0
					descend(200, &sum)
					done <- sum
				}()
				if calls(2000); <-done != 200*201/2 || !strings.Contains(recovered(getter, nil), "main.getter") {
					panic("wrong result")
				}
			}
		})
	}
	fmt.Fprintln(os.Stderr, "waiting")
	_, err := io.ReadAll(os.Stdin)
	must(err)
	stop.Store(true)
	all.Wait()
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	runtime.GOMAXPROCS(2)
	if os.Getenv("AWAIT_RECORDER") != "" {
		must(os.Unsetenv("AWAIT_RECORDER"))
		fmt.Fprintln(os.Stderr, "waiting")
		_, _ = io.ReadAll(os.Stdin)
	}
	map[string]func(){
		"plain": func() { calls(7) }, "millions": func() { calls(2_000_000) }, "stacks": stacks, "preemption": preemption,
		"panics": panics, "profile": profile, "children": children, "serve": serve,
	}[os.Args[1]]()
	fmt.Println(os.Args[1], "is done")
	fmt.Fprintf(os.Stderr, "made %d calls of main.work\n", made.Load())
}
