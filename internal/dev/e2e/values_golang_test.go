package e2e_test

import (
	"fmt"
	"strings"
	"testing"
)

func (w *sourceWriter) goError() string {
	path := fmt.Sprintf(`"/no/%d"`, w.Uint32())
	return w.pick("nil", "nil", "nil", "io.EOF", "context.DeadlineExceeded", "&ownError{7}", "errors.New("+w.quoted()+")",
		fmt.Sprintf("syscall.Errno(%d)", 1+w.IntN(140)), `fmt.Errorf("%s: %w", `+w.quoted()+", fs.ErrExist)", "os.Chdir("+path+")",
		"os.Rename("+path+`, "/no/b")`, `second(strconv.Atoi("x"+`+w.quoted()+"))", `os.NewSyscallError("read", syscall.EIO)`,
		"errors.Join(io.EOF, syscall.EPIPE)")
}

func (w *sourceWriter) goLeaf(interfaces bool) sourceType {
	typed := func(name string, value func() string) sourceType {
		return sourceType{name: name, value: func() string { return name + "(" + value() + ")" }}
	}
	types := []sourceType{
		typed("bool", func() string { return w.pick("true", "false") }),
		typed("int8", func() string { return fmt.Sprint(int8(w.Uint32())) }),
		typed("int", func() string { return w.pick("0", fmt.Sprint(w.Int64()), fmt.Sprint(-w.Int32())) }),
		typed("uint32", func() string { return fmt.Sprint(w.Uint32()) }),
		typed("float32", w.fraction),
		typed("float64", w.fraction),
		typed("time.Duration", func() string { return fmt.Sprint(w.Int64() >> w.IntN(63)) }),
		typed("string", w.quoted),
		typed("string", w.quoted),
	}
	if interfaces {
		types = append(types, typed("error", w.goError), typed("error", w.goError), typed("error", w.goError),
			typed("any", func() string { return w.pick("nil", "os.Stdout", w.goLeaf(false).value(), w.goLeaf(false).value()) }),
			typed("io.Writer", func() string { return w.pick("nil", "os.Stderr") }),
			typed("fmt.Stringer", func() string { return w.pick("nil", "level(3)", "time.Minute") }))
	}
	return types[w.IntN(len(types))]
}

// goType returns a type that nests up to some levels of slices, arrays and structs.
func (w *sourceWriter) goType(levels int) sourceType {
	if levels == 0 || w.IntN(2) == 0 {
		return w.goLeaf(true)
	}
	t := w.goType(levels - 1)
	list := func(name string, n func() int) sourceType {
		return sourceType{name: name, value: func() string { return name + "{" + strings.Join(several(n(), t), ", ") + "}" }}
	}
	switch w.IntN(6) {
	case 0:
		n := 1 + w.IntN(2)
		return list(fmt.Sprintf("[%d]%s", n, t.name), func() int { return n })
	case 1, 2:
		second := w.goType(levels - 1)
		w.structs++
		name := fmt.Sprint("S", w.structs)
		w.printf("type %s struct { A %s; B %s }\n", name, t.name, second.name)
		value := func() string { return name + "{" + t.value() + ", " + second.value() + "}" }
		if w.IntN(2) == 0 {
			return sourceType{name: "*" + name, value: func() string { return w.pick("(*"+name+")(nil)", "at("+value()+")", "at("+value()+")") }}
		}
		return sourceType{name: name, value: value}
	case 3:
		t = sourceType{name: "string", value: w.quoted}
	}
	return list("[]"+t.name, func() int { return w.IntN(5) })
}

func generateGo(t *testing.T, count int) string {
	w := newSourceWriter(t, "values/truth/support.go.txt")
	var calls strings.Builder
	for i := range count {
		var params, shows, args, results, values, received, shownResults []string
		for k := range 1 + w.IntN(5) {
			typ := w.goType(2)
			params, args = append(params, fmt.Sprintf("p%d %s", k, typ.name)), append(args, typ.value())
			shows = append(shows, fmt.Sprintf(`"p%d": show(at(p%[1]d))`, k))
		}
		named := w.IntN(2) == 0
		for k := range 1 + w.IntN(3) {
			typ, name := w.goType(2), fmt.Sprint("ret", k+1)
			if named {
				name = fmt.Sprint("r", k)
				typ.name = name + " " + typ.name
			}
			results, values, received = append(results, typ.name), append(values, typ.value()), append(received, name)
			shownResults = append(shownResults, fmt.Sprintf(`"%s": show(at(%[1]s))`, name))
		}
		shownResult := "map[string]any{" + strings.Join(shownResults, ", ") + "}"
		if len(results) == 1 {
			shownResult = "show(at(" + received[0] + "))"
		}
		list := func(items []string) string { return strings.Join(items, ", ") }
		w.printf("//go:noinline\nfunc f%d(%s) (%s) {\n", i, list(params), list(results))
		w.printf("	tell(\"f%d\", \"args\", map[string]any{%s})\n	return %s\n}\n", i, list(shows), list(values))
		w.printf("//go:noinline\nfunc call%d() {\n	%s := f%[1]d(%[3]s)\n	tell(\"f%[1]d\", \"ret\", %[4]s)\n}\n", i, list(received), list(args), shownResult)
		fmt.Fprintf(&calls, "	call%d()\n", i)
	}
	w.printf("func main() {\n%s}\n", &calls)
	return w.text.String()
}

func TestValuesOfRandomSignaturesInGo(t *testing.T) {
	source := generateGo(t, signatureCount(100))
	for i, flags := range [][]string{nil, {"-gcflags=-N -l"}, {"-buildmode=pie"}} {
		if i > 0 && !stressed() {
			break
		}
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			program := buildGenerated(t, "go", "signatures.go", source, flags...)
			onBothEngines(t, func(t *testing.T) { checkTruth(t, program, "--deref", "2", "-f", "main.f[0-9]*").require(95) })
		})
	}
}
