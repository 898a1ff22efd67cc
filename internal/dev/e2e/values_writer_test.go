package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// This file has what the generators of C++ and Go programs share.

// sourceType is a type of a generated program, with a way to write random values of it.
type sourceType struct {
	name     string
	value    func() string
	isStruct bool // of the program's own
}

// sourceWriter writes a program with random signatures.
type sourceWriter struct {
	*rand.Rand
	text    strings.Builder
	structs int
}

func newSourceWriter(t *testing.T, support string) *sourceWriter {
	w := &sourceWriter{Rand: rand.New(rand.NewPCG(*signatureSeed, 0))}
	start, err := os.ReadFile(testenv.Testdata(support))
	check(t, err)
	w.text.Write(start)
	return w
}

func (w *sourceWriter) printf(format string, args ...any) { fmt.Fprintf(&w.text, format, args...) }

func (w *sourceWriter) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *sourceWriter) quoted() string {
	text := make([]byte, w.IntN([]int{16, 48}[w.IntN(2)]))
	for i := range text {
		text[i] = "abcdefghijklmnopqrstuvwxyz /-."[w.IntN(30)]
	}
	return `"` + string(text) + `"`
}

// fraction returns a number that every floating-point type holds exactly.
func (w *sourceWriter) fraction() string { return fmt.Sprintf("%.3f", float64(w.IntN(16000)-8000)/8) }

// several returns n values of a type.
func several(n int, t sourceType) (values []string) {
	for range n {
		values = append(values, t.value())
	}
	return values
}
