// values FUNCTION CALLS: calls one function, and prints how long that took.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

var (
	none, failure error = nil, os.Chdir("/no/such/folder")
	names               = []string{"one", "two", "three"}
	sink          int
)

//go:noinline
func succeed() error { return none }

//go:noinline
func fail() error { return failure }

//go:noinline
func text(s string) { sink += len(s) }

//go:noinline
func texts(s []string) { sink += len(s) }

func main() {
	call := map[string]func(){
		"succeed": func() { _ = succeed() }, "fail": func() { _ = fail() }, "text": func() { text(names[0]) }, "texts": func() { texts(names) },
	}[os.Args[1]]
	calls, _ := strconv.Atoi(os.Args[2])
	began := time.Now()
	for range calls {
		call()
	}
	fmt.Println("elapsed", time.Since(began).Nanoseconds())
}
