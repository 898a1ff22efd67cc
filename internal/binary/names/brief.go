package names

import (
	"regexp"
	"slices"
	"strings"
)

// Brief returns a name from [Short] as a programmer would write it: without default template
// arguments, inline namespaces and ABI tags, with the names of Rust's prelude, and without Go's
// "go.shape.". Two functions can have the same brief name, so it is for showing and not for a key.
func Brief(name string) string {
	if !strings.ContainsAny(name, ":<[") {
		return name
	}
	if strings.Contains(name, "::_") {
		name = inlineNamespace.ReplaceAllString(name, "$1")
	}
	name = abiTag.ReplaceAllString(strings.ReplaceAll(name, "go.shape.", ""), "")
	if p, ok := parsePhrase(name); ok {
		p.each(0, func(piece *piece, _ int) {
			if piece.open == "<" {
				piece.dropDefaults()
			}
		})
		name = p.String()
	}
	if strings.Contains(name, "alloc::") || strings.Contains(name, "core::") {
		name = rustPrelude.ReplaceAllString(name, "$1$2")
	}
	return name
}

// Distinct returns what to show for each of some names: its short form, unless another name has that too.
func Distinct(full []string, shorten func(string) string) map[string]string {
	shown, uses := map[string]string{}, map[string]int{}
	for _, name := range full {
		if _, again := shown[name]; !again {
			shown[name] = shorten(name)
			uses[shown[name]]++
		}
	}
	for name, short := range shown {
		if uses[short] > 1 {
			shown[name] = name
		}
	}
	return shown
}

var (
	inlineNamespace = regexp.MustCompile(`\b(std::(?:chrono::|filesystem::)?)(?:(?:__cxx11|__\d|__ndk1|__fs|_V2|__n4861)::)+`)
	abiTag          = regexp.MustCompile(`\[abi:\w+\]`)
	rustPrelude     = regexp.MustCompile(`(^|[^:\w])(?:alloc::(?:string|vec|boxed)|core::(?:option|result))::(String|Vec|Box|Option|Result)\b`)
)

// defaultArguments has the parameters of the templates of std that have defaults. $0 and $1 stand for the
// first two arguments, and "" for a parameter without a default.
var defaultArguments = func() map[string][]string {
	const (
		allocator     = "std::allocator<$0>"
		pairAllocator = "std::allocator<std::pair<$0 const, $1>>"
		traits        = "std::char_traits<$0>"
		less          = "std::less<$0>"
		hash, equal   = "std::hash<$0>", "std::equal_to<$0>"
	)
	all := map[string][]string{}
	for templates, parameters := range map[string][]string{
		"vector deque list forward_list":   {"", allocator},
		"set multiset":                     {"", less, allocator},
		"map multimap":                     {"", "", less, pairAllocator},
		"unordered_set unordered_multiset": {"", hash, equal, allocator},
		"unordered_map unordered_multimap": {"", "", hash, equal, pairAllocator},
		"stack queue":                      {"", "std::deque<$0>"},
		"priority_queue":                   {"", "std::vector<$0>", less},
		"unique_ptr":                       {"", "std::default_delete<$0>"},
		"span":                             {"", "18446744073709551615ul"},
		"ratio":                            {"", "1l"},
		"chrono::duration":                 {"", "std::ratio<1l>"},
		"basic_regex":                      {"", "std::regex_traits<$0>"},
		"__shared_ptr __weak_ptr":          {"", "(__gnu_cxx::_Lock_policy)2"},
		"basic_string basic_stringbuf basic_stringstream basic_istringstream basic_ostringstream": {"", traits, allocator},
		"basic_string_view basic_ios basic_streambuf basic_istream basic_ostream basic_iostream":  {"", traits},
		"basic_filebuf basic_ifstream basic_ofstream basic_fstream":                               {"", traits},
		"istreambuf_iterator ostreambuf_iterator":                                                 {"", traits},
	} {
		for template := range strings.FieldsSeq(templates) {
			all["std::"+template] = parameters
		}
	}
	return all
}()

// rustDefaults are the default allocator and hasher of Rust's collections.
var rustDefaults = []string{"alloc::alloc::Global", "std::hash::random::RandomState", "std::collections::hash::map::RandomState"}

// characterPrefixes turn basic_string<wchar_t> into wstring, and so on.
var characterPrefixes = map[string]string{"char": "", "wchar_t": "w"}

// dropDefaults shortens the arguments of a template, whose own arguments are brief already.
func (p *piece) dropDefaults() {
	start := len(p.text)
	for start > 0 && (isWordByte(p.text[start-1]) || p.text[start-1] == ':') {
		start--
	}
	template := p.text[start:]
	args := make([]string, len(p.items))
	for i, item := range p.items {
		args[i] = strings.TrimSpace(item.String())
	}
	n, parameters := len(args), defaultArguments[template]
	for ; n > 1; n-- {
		isDefault := slices.Contains(rustDefaults, args[n-1]) && hasPrefixIn(template, []string{"alloc::", "std::", "hashbrown::"})
		if n <= len(parameters) && parameters[n-1] != "" {
			isDefault = args[n-1] == strings.NewReplacer("$0", args[0], "$1", args[1]).Replace(parameters[n-1])
		}
		if !isDefault {
			break
		}
	}
	p.items = p.items[:n]
	if last := p.items[n-1]; len(last) > 0 && last[len(last)-1].text == " " && last[len(last)-1].open == "" {
		p.items[n-1] = last[:len(last)-1] // the space in "> >"
	}
	plain, isBasic := strings.CutPrefix(template, "std::basic_")
	if prefix, ok := characterPrefixes[args[0]]; ok && isBasic && n == 1 && parameters != nil {
		*p = piece{text: p.text[:start] + "std::" + prefix + plain}
	}
}
