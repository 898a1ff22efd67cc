package report_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/gouprobe/gouprobe/report"
)

// A handler of calls and returns. The recording has all that it needs, so the
// traced binary does not have to be there.
func Example() {
	r, err := report.Open("../testdata/recordings/example.data", report.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Print(err)
			break
		}
		switch e.Type {
		case report.TypeCall:
			fmt.Print(strings.Repeat("  ", e.Call.Depth), e.Func.Name)
			for _, arg := range e.Args() {
				fmt.Printf(" %s=%s", arg.Name, arg.AppendText(nil))
			}
			fmt.Println()
		case report.TypeReturn:
			for _, result := range e.Results() {
				fmt.Printf("%s= %s\n", strings.Repeat("  ", e.Call.Depth), result.AppendText(nil))
			}
		}
	}
	// Output:
	// main
	//   longer a="probe" b="return"
	//     count word="probe"
	//     = 5
	//     count word="return"
	//     = 6
	//   = 0
	// = 0
}

// Arguments as Go values.
func ExampleValue() {
	r, err := report.Open("../testdata/recordings/example.data", report.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for e, err := r.Next(); err == nil; e, err = r.Next() {
		if e.Func == nil || e.Func.Name != "count" {
			continue
		}
		for _, v := range append(e.Args(), e.Results()...) {
			switch v.Kind() {
			case report.KindString:
				fmt.Printf("%s is the string %q; cut: %v\n", v.Name, v.Text(), v.Cut())
			case report.KindInt, report.KindUint:
				n, _ := v.Int64()
				fmt.Printf("%s is the number %d\n", v.Name, n)
			}
		}
	}
	// Output:
	// word is the string "probe"; cut: false
	// ret is the number 5
	// word is the string "return"; cut: false
	// ret is the number 6
}

// The callers of a call. A stack is a list, from the innermost location outwards.
func ExampleCall_stack() {
	r, err := report.Open("../testdata/recordings/example.data", report.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for e, err := r.Next(); err == nil; e, err = r.Next() {
		if e.Type != report.TypeCall || e.Func.Name != "count" {
			continue
		}
		for s := e.Call.Stack; s != nil; s = s.Caller {
			for _, frame := range s.Loc.Frames() { // more than one where calls were inlined
				fmt.Println(frame.Func)
				if frame.Func == "main" {
					return
				}
			}
		}
	}
	// Output:
	// count
	// longer
	// main
}
