// Has stacks through the standard library, inlined functions and a goroutine.
package main

import "sort"

//go:noinline
func weigh(n int) int { return n % 7 }

func less(a, b int) bool { return weigh(a) < weigh(b) }

func main() {
	numbers, done := []int{12, 5, 30, 8}, make(chan bool)
	go func() {
		sort.Slice(numbers, func(i, j int) bool { return less(numbers[i], numbers[j]) })
		done <- true
	}()
	<-done
	println(weigh(numbers[0]))
}
