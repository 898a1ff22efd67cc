package selection

import (
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

func TestOwn(t *testing.T) {
	f := testobj.Open(t, testenv.Build(t, "g++", "own/cpp/words.cpp", "-g", "-O0"))
	var shown []string
	for symbol := range strings.FieldsSeq(apply(t, Options{Own: true}, f).funcs) {
		shown = append(shown, names.Brief(names.Short(symbol)))
	}
	const want = "Word::Word Word::Word Word::operator= Word::~Word main operator== rank " +
		"rank(std::map<std::string, int> const&)::{lambda(Word const&, Word const&)#1}::operator() " +
		"split std::hash<Word>::operator() tally<std::map<std::string, int>>"
	if got := sorted(shown); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if r := apply(t, Options{Own: true, Funcs: []string{"*operator()"}}, f); r.problem != nil || len(strings.Fields(r.funcs)) != 2 {
		t.Errorf("for a glob that matches both kinds: %+v", r)
	}
	r := apply(t, Options{Own: true, Funcs: []string{"main", "*::push_back"}}, f)
	if r.problem == nil || !strings.Contains(r.problem.Error(), `"*::push_back" matches only functions of a standard library, such as std::vector<`) {
		t.Errorf("for a glob that matches only the library: %v", r.problem)
	}
}
