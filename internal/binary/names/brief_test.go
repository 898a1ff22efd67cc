package names

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

const cxxString = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"

var briefNames = [][2]string{
	{cxxString + "::size", "std::string::size"},
	{"std::map<" + cxxString + ", int, std::less<" + cxxString + " >, std::allocator<std::pair<" + cxxString + " const, int> > >::operator[]",
		"std::map<std::string, int>::operator[]"},
	{"std::__1::vector<std::__1::vector<int, std::__1::allocator<int> >, std::__1::allocator<std::__1::vector<int, std::__1::allocator<int> > > >::size[abi:v160006]",
		"std::vector<std::vector<int>>::size"},
	{"std::set<int, std::greater<int>, std::allocator<int> >::find", "std::set<int, std::greater<int>>::find"},
	{"std::set<int, std::less<int>, Pool<int> >::find", "std::set<int, std::less<int>, Pool<int>>::find"},
	{"std::vector<int, std::allocator<long> >::at", "std::vector<int, std::allocator<long>>::at"},
	{"app::std::vector<int, std::allocator<int> >::at", "app::std::vector<int, std::allocator<int>>::at"},
	{"std::operator<< <wchar_t, std::basic_ostream<wchar_t, std::char_traits<wchar_t> > >", "std::operator<< <wchar_t, std::wostream>"},
	{"std::unique_ptr<Item, std::default_delete<Item> >::operator->", "std::unique_ptr<Item>::operator->"},
	{"f(" + cxxString + " const&)::{lambda(int, int)#1}::operator()", "f(std::string const&)::{lambda(int, int)#1}::operator()"},
	{"std::chrono::_V2::steady_clock::now", "std::chrono::steady_clock::now"},
	{"std::vector<std::__cxx11::list<in...", "std::vector<std::list<in..."},
	{"<alloc::vec::Vec<alloc::string::String, alloc::alloc::Global> as app::Ext>::run::<fn() -> u8>", "<Vec<String> as app::Ext>::run::<fn() -> u8>"},
	{"alloc::vec::Vec<T,A>::push", "Vec<T,A>::push"},
	{"main.Map[go.shape.int,go.shape.<-chan int]", "main.Map[int,<-chan int]"},
	{"parse.isra.0", "parse.isra.0"},
}

func TestBrief(t *testing.T) {
	for _, c := range briefNames {
		if got := Brief(c[0]); got != c[1] {
			t.Errorf("%s:\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

// Each name is what Fit makes of the first, with one column less than the one before it needs.
var fittedNames = [][]string{
	{"app::Cache<std::vector<int>, long>::lookup", "app::Cache<std::vector<…>, long>::lookup", "app::Cache<…>::lookup",
		"…::Cache<…>::lookup", "…::lookup", "…::…okup"},
	{"example.com/shop/cart.(*List[string]).Add", "example.com/shop/cart.(*List[…]).Add", "…/shop/cart.(*List[…]).Add", "…/cart.(*List[…]).Add"},
	{"<app::Item<u32> as core::fmt::Debug>::fmt", "<app::Item<…> as core::fmt::Debug>::fmt", "<Item<…> as Debug>::fmt", "…::fmt"},
	{"app::serve(int)::{lambda(Item const&)#1}::operator()", "app::serve(int)::{lambda(…)#1}::operator()",
		"app::serve(…)::{lambda(…)#1}::operator()", "app::serve(…)::{lambda(…)#1}", "…::serve(…)::{lambda(…)#1}"},
	{"std::operator<< <char, long>", "std::operator<< <…>", "…::operator<< <…>"},
	{"解析する関数", "解析…る関数"},
}

func TestFit(t *testing.T) {
	for _, steps := range fittedNames {
		for i, want := range steps[1:] {
			if got := Fit(steps[0], Width(steps[i])-1); got != want {
				t.Errorf("%s in %d columns: got %s, want %s", steps[0], Width(steps[i])-1, got, want)
			}
		}
	}
}

func checkShortening(t interface{ Errorf(string, ...any) }, name string, width int) {
	if p, ok := parsePhrase(name); ok && p.String() != name {
		t.Errorf("%q is parsed as %q", name, p)
	}
	brief := Brief(name)
	if len(brief) > len(name) {
		t.Errorf("%q grows to %q", name, brief)
	}
	shown := Escape(brief)
	fitted := Fit(shown, width)
	if fits := Width(shown) <= width; Width(fitted) > width || fits && fitted != shown || !utf8.ValidString(fitted) {
		t.Errorf("%q in %d columns is %q", shown, width, fitted)
	}
}

func TestShorteningOfLibstdcxx(t *testing.T) {
	for i, symbol := range libstdcxxSymbols(t) {
		name := Short(symbol)
		checkShortening(t, name, 1+i%80)
		if _, ok := parsePhrase(name); !ok || strings.Contains(Brief(name), "basic_string<char,") {
			t.Errorf("%s is shortened to %s", name, Brief(name))
		}
	}
}

func TestShorteningOfAnyText(t *testing.T) {
	words := rapid.SampledFrom(strings.Split("<|>|(|)|[|]|{|}|, | |::|/|std::vector|std::basic_string|char|std::allocator<char>|operator|-|\"|字|é", "|"))
	rapid.Check(t, func(t *rapid.T) {
		checkShortening(t, strings.Join(rapid.SliceOf(words).Draw(t, "name"), ""), rapid.IntRange(1, 40).Draw(t, "width"))
	})
}

func FuzzShortening(f *testing.F) {
	for _, c := range briefNames {
		f.Add(c[0], uint8(20))
	}
	f.Fuzz(func(t *testing.T, name string, width uint8) {
		Standard(name)
		checkShortening(t, name, 1+int(width))
	})
}
