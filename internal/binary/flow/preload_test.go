package flow

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

func TestPreloadChangesNoBody(t *testing.T) {
	f := testobj.Open(t, testenv.Tool(t, "ls"))
	plain, preloaded := New(f), New(f)
	altered := objfile.Alteration{Ranges: f.Funcs()[0].Ranges, Why: "it is altered"}
	plain.Alter(altered)
	preloaded.Alter(altered)
	preloaded.Preload(f.Funcs())
	defer preloaded.Unload()
	same := 0
	for _, fn := range f.Funcs() {
		want, wantErr := plain.Body(fn)
		got, err := preloaded.Body(fn)
		if !reflect.DeepEqual(err, wantErr) {
			t.Fatalf("%s: %v, want %v", fn.Symbol, err, wantErr)
		} else if err != nil {
			continue
		}
		var arrivals, wantArrivals Arrivals
		got.FindArrivals(&arrivals)
		want.FindArrivals(&wantArrivals)
		if want.object, want.arrivals = preloaded, wantArrivals; got != preloaded.preloaded[fn] || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(arrivals, wantArrivals) {
			t.Fatalf("%s differs, or was not preloaded", fn.Symbol)
		}
		same++
	}
	if same < 50 {
		t.Errorf("only %d functions were compared", same)
	}
}

func TestPreloadOfAFileThatIsCutShortPanicsInTheCaller(t *testing.T) {
	data, err := os.ReadFile(testenv.Tool(t, "ls"))
	path := filepath.Join(t.TempDir(), "ls")
	if err != nil || os.WriteFile(path, data, 0o600) != nil {
		t.Fatal("ls cannot be copied")
	}
	f := testobj.Open(t, path)
	code := New(f)
	code.alterations()
	code.codeSpans()
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	defer func() {
		if _, fault := recover().(runtime.Error); !fault {
			t.Error("the fault is lost")
		}
	}()
	code.Preload(f.Funcs())
}
