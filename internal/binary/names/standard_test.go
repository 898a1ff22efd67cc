package names

import (
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

const (
	standardSymbols = `_ZNSt6vectorIiSaIiEE9push_backERKi _ZNKSt3__16vectorIiNS_9allocatorIiEEE4sizeB7v160006Ev _ZNSaIcEC1Ev
		_ZSt4moveIR4ItemEONSt16remove_referenceIT_E4typeEOS3_ _ZN9__gnu_cxx5__ops16__iter_less_iterEv _ZnwmPv _ZdlPvS_ _Znwm.cold
		_ZN10__cxxabiv117__class_type_infoD0Ev _GLOBAL__sub_I_main _Z41__static_initialization_and_destruction_0ii
		__cxx_global_var_init.1 __clang_call_terminate _ZL18__gthread_active_pv _ZThn16_NSdD1Ev _ZTv0_n24_NSoD0Ev _ZTW5local
		_ZNSt17_Function_handlerIFivEZ4mainEUlvE_E9_M_invokeERKSt9_Any_data _ZZNSt9once_flag18_Prepare_executionC4EvENUlvE_4_FUNEv
		_ZNKSt4hashIiEclEi _ZNKSt4hashIP4ItemEclES1_ _ZNKSt4hashISt6vectorIbSaIbEEEclERKS2_ _ZNKSt4lessI4ItemEclERKS0_S3_
		fmt.Println net/http.(*Server).Serve slices.SortFunc[go.shape.[]main.T,go.shape.int] internal/abi.TypeOf runtime.main.func1
		vendor/golang.org/x/net/idna.ToASCII type:.eq.main.T sort.partition_func memeqbody runtime.memmove.abi0
		_ZN4core3ptr30drop_in_place$LT$app..Item$GT$17h9b1f3c5d7e2a4068E _ZN9hashbrown3raw5Group4load17h9b1f3c5d7e2a4068E
		_RNvXs_NtCs2_4core3fmtRNtCs1_3app4ItemNtB4_5Debug3fmt __rust_alloc ` + legacyRust

	ownSymbols = `main parse hash time.part.0 hash.isra.0 log.cold sort.1234 index.foo hash.avx2 _Zebra
		_Z5countRKSt6vectorIiSaIiEE _Z4nameB5cxx11v _ZZ4mainENKUlRKSsE_clES0_ _ZN3app3std4sortEv _ZN4stdx3fooEv _ZN4ItemnwEm _ZnwmR5Arena
		_ZlsRSoRK4Item _ZNKSt4hashI4ItemEclERKS0_ _ZNKSt3__14hashIN3app4ItemEEclERKS2_ _ZNKSt4hashISt4pairIiiEEclERKS1_
		_ZNKSt4hashIN12_GLOBAL__N_14ItemEEclERKS1_ _ZN12_GLOBAL__N_13fooEv _ZThn8_N4Item3runEv
		main.main main.Map[go.shape.*net/http.Request] app.Run app/internal/sort.Less golang.org/x/net/idna.ToASCII go.uber.org/zap.New
		text.Wrap main.main.func1 _ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h9b1f3c5d7e2a4068E
		_ZN50_$LT$alloc..string..String$u20$as$u20$app..Ext$GT$3ext17h9b1f3c5d7e2a4068E
		_RNvXCs1_3appNtNtCs2_5alloc6string6StringNtB2_3Ext3ext ` + v0Rust
)

func TestStandard(t *testing.T) {
	for symbols, want := range map[string]bool{standardSymbols: true, ownSymbols: false} {
		for symbol := range strings.FieldsSeq(symbols) {
			if Standard(symbol) != want {
				t.Errorf("%s (%s): want %v", symbol, Short(symbol), want)
			}
		}
	}
}

func TestStandardKnowsTheLibraries(t *testing.T) {
	for path := range strings.FieldsSeq(testenv.Output(t, "go", "list", "std")) {
		if !Standard(path + ".F") {
			t.Errorf("the package %s is not known", path)
		}
	}
	for _, symbol := range libstdcxxSymbols(t) {
		isData := hasPrefixIn(symbol, []string{"_ZTV", "_ZTI", "_ZTS", "_ZTT", "_ZGV"})
		if !isData && !Standard(symbol) {
			t.Errorf("%s (%s) is not known", symbol, Short(symbol))
		}
	}
}
