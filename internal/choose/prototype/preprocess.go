package prototype

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file does the preprocessor's work, as far as that can be done without the compiler's flags and the
// system's headers. Where an #if depends on those, all its branches are read, and their tokens are marked.

// Limits on one file, with those that it includes.
const (
	maxBytes  = 8 << 20
	maxTokens = 1 << 20 // that macros may make or look at
)

// predefined has what holds on Linux for x86-64, and the macros in which old headers and glibc's wrap a declarator.
const predefined = `
#define __linux__ 1
#define __unix__ 1
#define __ELF__ 1
#define __x86_64__ 1
#define __LP64__ 1
#define __STDC__ 1
#define __STDC_VERSION__ 201710L
#define __GNUC__ 12
#define complex _Complex
#define OF(params) params
#define __P(params) params
#define _ANSI_ARGS_(params) params
#define __NTH(declarator) declarator
#define __REDIRECT(name, params, symbol) name params __asm__(#symbol)
#define __REDIRECT_NTH __REDIRECT
#define __REDIRECT_NTHNL __REDIRECT
`

// neverDefined has the macros of other languages, systems and compilers.
var neverDefined = strings.Fields(`__cplusplus c_plusplus __OBJC__ __ASSEMBLER__ _WIN32 _WIN64 WIN32 __WIN32__ _WINDOWS WINDOWS MSDOS
	_MSC_VER __MINGW32__ __CYGWIN__ __BORLANDC__ __WATCOMC__ __TURBOC__ __APPLE__ __FreeBSD__ __NetBSD__ __OpenBSD__ __sun __OS2__ VMS __VMS
	__i386__ __arm__ __aarch64__ __powerpc__ __ILP32__ __CORRECT_ISO_CPP_STRING_H_PROTO __CORRECT_ISO_CPP_STRINGS_H_PROTO __CORRECT_ISO_CPP_WCHAR_H_PROTO`)

type preprocessor struct {
	macros   map[string]*macro // nil for one that is certainly not defined
	open     []conditional
	branches int32
	packed   bool
	included map[string]bool
	bytes    int
	work     int
	out      []token
}

// conditional is an #if whose #endif has not come yet.
type conditional struct {
	at       token
	skipping bool
	taken    bool  // a branch so far is certainly compiled, if those before it are not
	branch   int32 // as in a token
	doubtful bool  // some branch so far may or may not be compiled
}

func newPreprocessor() *preprocessor {
	p := &preprocessor{macros: map[string]*macro{}, included: map[string]bool{}}
	for _, name := range neverDefined {
		p.macros[name] = nil
	}
	p.file("", predefined)
	return p
}

// read returns the text of a file, which may be a pipe.
func (p *preprocessor) read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, int64(maxBytes-p.bytes+1)))
	if p.bytes += len(data); p.bytes > maxBytes {
		return "", fmt.Errorf("%s takes the declarations past %d MiB; keep only those that you need", path, maxBytes>>20)
	}
	p.included[filepath.Clean(path)] = true
	return string(data), err
}

// current returns the innermost conditional, or one that stands for the whole file.
func (p *preprocessor) current() conditional {
	if len(p.open) == 0 {
		return conditional{}
	}
	return p.open[len(p.open)-1]
}

// file adds the tokens of a file to p.out.
func (p *preprocessor) file(name, text string) {
	tokens, depth := scan(name, text), len(p.open)
	p.out = slices.Grow(p.out, len(tokens))
	for len(tokens) > 0 {
		isDirective, end := tokens[0].text == "#", 1
		for end < len(tokens) && (!tokens[end].first || !isDirective && tokens[end].text != "#") {
			end++
		}
		if isDirective && end > 1 {
			p.directive(tokens[1], tokens[2:end], tokens[end:], depth)
		} else if now := p.current(); !isDirective && !now.skipping {
			start := len(p.out)
			p.out = p.appendExpanded(p.out, tokens[:end], 0)
			for i := start; i < len(p.out); i++ {
				p.out[i].branch, p.out[i].packed = now.branch, p.packed
			}
		}
		tokens = tokens[end:]
	}
	if len(p.open) > depth {
		p.current().at.refuse("this #%s has no #endif; add one", p.current().at.text)
	}
}

// directive follows one line that starts with #. The conditionals up to depth belong to other files.
func (p *preprocessor) directive(name token, args, rest []token, depth int) {
	switch name.text {
	case "if", "ifdef", "ifndef":
		p.open = append(p.open, conditional{at: name, taken: p.current().skipping})
		p.enterBranch(name, args, rest)
	case "elif", "elifdef", "elifndef", "else", "endif":
		if len(p.open) == depth {
			name.refuse("this #%s has no #if; remove it, or add the #if", name.text)
		}
		if name.text == "endif" {
			p.open = p.open[:len(p.open)-1]
		} else {
			p.enterBranch(name, args, nil)
		}
	}
	if p.current().skipping || len(args) == 0 {
		return
	}
	switch name.text {
	case "define":
		p.define(args)
	case "undef":
		if m := p.macros[args[0].text]; p.current().branch == 0 {
			p.macros[args[0].text] = nil
		} else if m != nil {
			m.doubtful = true
		}
	case "include":
		p.include(args)
	case "pragma":
		p.packed = p.packed || args[0].text == "pack" || args[0].text == "scalar_storage_order"
	}
}

func (p *preprocessor) enterBranch(name token, args, rest []token) {
	c := p.current()
	p.open = p.open[:len(p.open)-1]
	holds := truth(!c.taken)
	if !c.taken && name.text != "else" {
		holds = p.condition(name, args, rest)
	}
	c.skipping, c.taken, c.doubtful = holds.isFalse(), c.taken || holds.isTrue(), c.doubtful || !holds.known
	if c.branch = p.current().branch; c.doubtful {
		p.branches++
		c.branch = p.branches
	}
	p.open = append(p.open, c)
}

// condition evaluates an #if or its like, after which come the tokens in rest.
func (p *preprocessor) condition(name token, args, rest []token) number {
	if strings.HasSuffix(name.text, "ndef") {
		args = append([]token{{text: "!"}, {text: "defined"}}, args...)
	} else if strings.HasSuffix(name.text, "def") {
		args = append([]token{{text: "defined"}}, args...)
	}
	var replaced []token
	for i := 0; i < len(args); i++ {
		t := args[i]
		if t.text == "defined" && i+1 < len(args) {
			if i++; args[i].text == "(" && i+2 < len(args) {
				t, i = args[i+1], i+2
			} else {
				t = args[i]
			}
			switch m, known := p.macros[t.text]; {
			case m != nil && !m.doubtful:
				t.text = "1"
			case m == nil && (known || hasDefault(t.text, args[0].text == "!", rest)):
				t.text = "0"
			default:
				t.text = "defined" // which has no value
			}
		} else if m, known := p.macros[t.text]; known && m == nil {
			t.text = "0"
		}
		replaced = append(replaced, t)
	}
	return evaluate(p.appendExpanded(nil, replaced, 0), nil)
}

// hasDefault reports whether the branch of a test for a macro shows that the header does not expect it to be
// defined. Either it defines the macro where that is missing, as an include guard does, or uses it in place of a type.
func hasDefault(macro string, negated bool, branch []token) bool {
	if negated {
		return len(branch) > 2 && branch[1].text == "define" && branch[2].text == macro
	}
	return len(branch) > 1 && branch[0].text == "typedef" && branch[1].text == macro
}

// include reads another header of the same library, once: "name.h" beside this one, or <lib/name.h> if this one is in a folder lib.
func (p *preprocessor) include(args []token) {
	name, dir := args[0], filepath.Dir(*args[0].file)
	path := filepath.Join(dir, strings.Trim(joined(args), `"`))
	if rest, ok := strings.CutPrefix(joined(args), "<"+filepath.Base(dir)+"/"); ok {
		path = filepath.Join(dir, strings.TrimSuffix(rest, ">"))
	}
	if p.included[path] {
		return
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	text, err := p.read(path)
	if err != nil {
		name.refuse("%v", err)
	}
	p.file(path, text)
}

type macro struct {
	params   []string // not nil if it takes arguments
	variadic bool
	body     []token
	doubtful bool // it may not be defined
	disputed bool // it may have another body
}

func (p *preprocessor) define(line []token) {
	m := &macro{body: line[1:], doubtful: p.current().branch != 0}
	if len(m.body) > 0 && m.body[0].text == "(" && !m.body[0].spaced {
		end := closing(m.body)
		if end < 0 {
			line[0].refuse("the parameters of the macro %v do not end; add the )", line[0])
		}
		for _, param := range split(m.body[1:end], ",") {
			name := "__VA_ARGS__"
			if len(param) > 0 && param[0].isWord() {
				name = param[0].text
			}
			m.params, m.variadic = append(m.params, name), len(param) > 0 && param[len(param)-1].text == "..."
		}
		m.body = m.body[end+1:]
	}
	if old := p.macros[line[0].text]; old != nil && m.doubtful {
		m.disputed = old.disputed || !slices.Equal(old.params, m.params) || !slices.EqualFunc(old.body, m.body, func(a, b token) bool { return a.text == b.text })
		m.doubtful = old.doubtful || m.disputed
	}
	p.macros[line[0].text] = m
}
