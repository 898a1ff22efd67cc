package names

import (
	"regexp"
	"slices"
	"strings"
)

// Standard reports whether a function belongs to the standard library of C++, Go or Rust, or is made
// by the compiler to serve it. What counts is where the function is written, and not the types that
// it is instantiated with or takes: std::sort with a user's lambda is standard, and the lambda is not.
func Standard(symbol string) bool {
	if crates, ok := RustCrates(symbol); ok {
		return !slices.ContainsFunc(crates, func(crate string) bool { return !slices.Contains(standardCrates, crate) })
	}
	if strings.HasPrefix(symbol, "_Z") {
		base, _ := splitSuffix(symbol)
		return standardCxx.MatchString(base) && !userSpecialisation.MatchString(base)
	}
	return hasPrefixIn(symbol, supportPrefixes) || slices.Contains(goAssembly, symbol) || standardGo(symbol)
}

// standardCrates are the crates of Rust's standard library and those that it is built from.
var standardCrates = strings.Fields(`std core alloc panic_unwind panic_abort unwind compiler_builtins std_detect __rustc
	addr2line adler adler2 gimli hashbrown memchr miniz_oxide object rustc_demangle`)

// supportPrefixes start the unmangled symbols of the three runtimes, and of what their compilers make.
var supportPrefixes = strings.Fields(`_GLOBAL__sub_ _GLOBAL__I_ _GLOBAL__D_ __cxx_global_ __tcf_ __tls_init __clang_call_terminate
	__cxa_ __gxx_personality __gcc_personality __dynamic_cast _Unwind_ __gthread_ __once_proxy
	__rust_ __rdl_ __rg_ rust_eh_personality rust_begin_unwind rust_panic rust_oom
	type: type..eq. type..hash. go: _rt0_ _cgo_ x_cgo_ crosscall gcWriteBarrier`)

// cxxScope matches a symbol of the Itanium ABI up to its outermost name: a thunk or a transaction clone, a Z
// for each function that the entity is local to, and the start of a nested name with a method's qualifiers.
const cxxScope = `^_Z(?:T[hv](?:n?\d+_)+|GT[tn])?Z*(?:N[rVK]*[RO]?)?L?`

var (
	standardCxx = regexp.MustCompile(cxxScope + `(?:S[tabsiod]|\d+(?:__gnu_|__cxxabiv1|__pstl|__gthread_|__tcf_|__static_initialization_and_destruction_))` +
		`|^_ZT[HW]` + // the initialiser of a thread_local variable, and its wrapper
		`|^_Z(?:nw|na|dl|da)(?:m|Pv|S_|St11align_val_t|RKSt9nothrow_t)+$`) // the operators of <new>

	// A specialisation has the symbol that an instance of the primary template would have. So it shows only
	// where the library has no such instance: for these templates, with a type of the user's, or for the
	// hash of a container.
	userSpecialisation = regexp.MustCompile(cxxScope + `St(?:3__\d|6__ndk1)?(?:` +
		`(?:4hash|9formatter|14numeric_limits|11char_traits)I(?:Z|N?\d+[A-Za-z]|N12_GLOBAL__N)|` +
		`4hashI(?:St|NS_)(?:4pairI|5tupleI|5arrayI|6vectorI[^b]))`)
)

var (
	// goPackages are the first elements of the paths in "go list std". goFolders are those that are no package themselves.
	goPackages = strings.Fields(`bufio bytes cmp context crypto embed encoding errors expvar flag fmt hash html image io iter log
		maps math mime net os path plugin reflect regexp runtime slices sort strconv strings structs sync syscall testing time
		unicode unique unsafe weak`)
	goFolders = strings.Fields(`archive compress container database debug go index internal text vendor`)

	// goAssembly are the runtime's routines that have no package in their names.
	goAssembly = strings.Fields(`aeshashbody callRet cmpbody countbody gogo gosave_systemstack_switch indexbody indexbytebody
		memeqbody setg_gcc`)

	// cSuffix matches what gcc and LLVM put after the dot in a C function's name, as in hash.isra.0.
	cSuffix = regexp.MustCompile(`^(?:\d|(?:isra|constprop|part|cold|lto_priv|llvm|__uniq|specialized|localalias|_omp_fn|` +
		`resolver|ifunc|default|arch_\w+|avx\w*|sse[\d_]*)(?:\.|$))`)
)

func standardGo(symbol string) bool {
	end := strings.IndexAny(symbol, "./")
	if end < 0 {
		return false
	}
	first, rest := symbol[:end], symbol[end+1:]
	if symbol[end] == '.' {
		return slices.Contains(goPackages, first) && !cSuffix.MatchString(rest)
	}
	return slices.Contains(goPackages, first) || slices.Contains(goFolders, first)
}

func hasPrefixIn(s string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
