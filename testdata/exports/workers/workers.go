// Workers runs goroutines whose calls overlap on the same threads. One of them never ends.
package main

import (
	"errors"
	"sync"
	"time"
)

//go:noinline
func rest(key string, ms int) (n int, err error) {
	if time.Sleep(time.Duration(ms) * time.Millisecond); ms == 2 {
		return 0, errors.New("too long")
	}
	return len(key), nil
}

//go:noinline
func work(legs int) {
	if _, _ = rest("a\x00b", legs); legs > 1 {
		work(legs - 1)
	}
}

func main() {
	go work(1e6)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() { work(3) })
	}
	all.Wait()
}
