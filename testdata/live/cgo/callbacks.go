// Go calls C, which calls Go again: on a goroutine whose stack then grows, and on a thread that C has started.
package main

/*
#include <pthread.h>

extern long callback(long);

__attribute__((noipa)) static long c_work(long n) { return callback(n) + 1; }

__attribute__((noipa)) static void *c_calls(void *sum) {
	for (long i = 0; i < 100; i++) *(long *)sum += c_work(i);
	return 0;
}

static long here_and_in_a_thread(void) {
	long sum = 0;
	pthread_t thread;
	c_calls(&sum);
	if (pthread_create(&thread, 0, c_calls, &sum) || pthread_join(thread, 0)) return -1;
	return sum;
}
*/
import "C"

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

var callbacks, descents atomic.Int64

//go:noinline
func descend(depth int) int {
	var local [32]int
	descents.Add(1)
	if depth > 0 {
		local[depth%32] = descend(depth - 1)
	}
	return local[depth%32] + depth
}

//export callback
func callback(n C.long) C.long {
	callbacks.Add(1)
	return C.long(descend(int(n)))
}

func main() {
	if os.Getenv("AWAIT_RECORDER") != "" {
		fmt.Fprintln(os.Stderr, "waiting")
		_, _ = io.ReadAll(os.Stdin)
	}
	var sums [4]C.long
	var all sync.WaitGroup
	for i := range sums {
		all.Go(func() { sums[i] = C.here_and_in_a_thread() })
	}
	all.Wait()
	fmt.Println(sums)
	fmt.Fprintf(os.Stderr, "made %d calls of c_work\nmade %d calls of main.descend\n", callbacks.Load(), descents.Load())
}
