// A panic that is recovered from. It prints what testdata/ends/clock.h describes.
package main

import (
	"fmt"
	"time"
)

var napped time.Duration

//go:noinline
func t_panics() {
	start := time.Now()
	time.Sleep(10 * time.Millisecond)
	napped = time.Since(start)
	panic("enough")
}

//go:noinline
func recovers() {
	defer func() { _ = recover() }()
	t_panics()
}

//go:noinline
func recoversInLoop(n int) {
	for range n {
		defer func() { _ = recover() }()
	}
	t_panics()
}

func main() {
	for _, f := range []func(){recovers, func() { recoversInLoop(2) }} {
		start := time.Now()
		f()
		fmt.Println("main.t_panics", int64(napped), int64(time.Since(start)), "unwound")
		time.Sleep(2 * time.Millisecond)
	}
}
