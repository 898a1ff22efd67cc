// Parks has goroutines that sleep in the runtime and in the kernel, while others keep their threads busy.
package main

import (
	"sync"
	"syscall"
	"time"
)

//go:noinline
func parks() { time.Sleep(20 * time.Millisecond) }

// grow moves the stack after the entry of asks.
//
//go:noinline
func grow(depth int, n int64) byte {
	var room [512]byte
	if depth > 0 {
		return grow(depth-1, n) + room[depth]
	}
	_, _ = syscall.Seek(-1, n, 0)
	return 0
}

//go:noinline
func asks(n int64) {
	grow(int(n%2)*100, n)
	for nap := syscall.NsecToTimespec(10e6); syscall.Nanosleep(&nap, &nap) != nil; {
	}
}

func main() {
	var all sync.WaitGroup
	for n := range int64(8) {
		all.Go(func() {
			parks()
			asks(n + 1)
		})
	}
	all.Wait()
}
