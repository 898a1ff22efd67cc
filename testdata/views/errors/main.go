// Interfaces as arguments and results, nil and not.
package main

import "errors"

//go:noinline
func check(n int) error {
	if n == 0 {
		return errors.New("zero")
	}
	return nil
}

//go:noinline
func parse(n int, detail any) (int, error) {
	if detail != nil {
		return n, errors.New("detail")
	}
	return n, nil
}

func main() {
	check(0)
	check(1)
	parse(0, "x")
	parse(1, nil)
}
