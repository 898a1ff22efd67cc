package objfile

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func withMiniDebug(t testing.TB, path string) string {
	symbols := objcopy(t, objcopy(t, path, "--only-keep-debug"), "--strip-debug")
	testenv.Output(t, "xz", "-1", symbols)
	return objcopy(t, path, "-S", "--add-section", ".gnu_debugdata="+symbols+".xz")
}

func TestDebugFilePlaces(t *testing.T) {
	for _, buildID := range []string{"sha1", "none"} {
		whole := open(t, shapes(t, "-g", "-Wl,--build-id="+buildID), Options{})
		debug := objcopy(t, whole.Path, "--only-keep-debug")
		stripped := read(t, objcopy(t, whole.Path, "-S", "--add-gnu-debuglink="+debug))
		otherDebug := objcopy(t, shapes(t, "-g", "-O1", "-Wl,--build-id="+buildID), "--only-keep-debug")
		// The link has the name of the binary itself.
		places := []string{"/srv/.debug/shapes", "/usr/lib/debug/srv/shapes", "/extra/shapes"}
		if id := whole.BuildID(); id != "" {
			places = append(places, "/usr/lib/debug/.build-id/"+id[:2]+"/"+id[2:]+".debug", "/extra/.build-id/"+id[:2]+"/"+id[2:]+".debug")
		}
		for _, place := range places {
			root := t.TempDir()
			path := write(t, root+"/srv/shapes", stripped)
			o := Options{Name: "/srv/shapes", Root: root, DebugDirs: []string{root + "/extra"}}
			write(t, root+place, read(t, otherDebug))
			if f := open(t, path, o); f.Debug() != nil || len(named(f, "main")) > 0 {
				t.Errorf("build id %s, %s: another program's debug file was used", buildID, place)
			}
			place = root + place
			must(t, os.Remove(place))
			write(t, place, read(t, debug))
			f := open(t, path, o)
			if f.Debug() == nil || f.Debug().Path != place {
				t.Fatalf("build id %s: %s was not found", buildID, place)
			}
			main := only(t, f, "main").Entry()
			got, _ := f.Offset(main)
			want, _ := whole.Offset(only(t, whole, "main").Entry())
			if _, ok := f.Debug().Offset(main); ok || got != want {
				t.Errorf("main is at %#x, want %#x; the debug file has offsets: %v", got, want, ok)
			}
		}
	}
}

func TestDebugFrameOfDebugFile(t *testing.T) {
	path := shapes(t, "-g", "-fno-asynchronous-unwind-tables")
	debug := objcopy(t, path, "--only-keep-debug")
	f := open(t, objcopy(t, path, "-S"), Options{DebugDirs: []string{filepath.Dir(debug)}})
	if rule, ok := f.CFI().Rule(only(t, f, "main").Entry()); !ok || !rule.AtEntry() {
		t.Errorf("got %+v", rule)
	}
}

func TestMiniDebugInfo(t *testing.T) {
	f := open(t, withMiniDebug(t, shapes(t, "-g")), Options{})
	if twins := named(f, "twin"); len(twins) != 2 || len(twins[0].Ranges) != 2 || f.Debug() != nil {
		t.Errorf("got %v", twins)
	}
	plain := write(t, t.TempDir()+"/plain", []byte("text"))
	if dictionaryWithinLimit([]byte(testenv.Output(t, "xz", "-c", "--lzma2=dict=96MiB,mf=hc3", plain))) {
		t.Error("a dictionary of 96 MiB is allowed")
	}
}

func TestCompressedSections(t *testing.T) {
	plain := open(t, shapes(t, "-g"), Options{})
	want, _ := plain.Section(".debug_info")
	for _, kind := range []string{"zlib", "zlib-gnu", "zstd"} {
		data := read(t, objcopy(t, plain.Path, "--compress-debug-sections="+kind))
		f, err := Parse(data, Options{})
		must(t, err)
		raw := f.raw(f.section(".debug_info"))
		if got, _ := f.Section(".debug_info"); !bytes.Equal(got, want) || len(raw) >= len(want) || f.Debug() != f {
			t.Errorf("%s: %d bytes from %d, want %d", kind, len(got), len(raw), len(want))
		}
		raw[10] = 0x7f // in the size, in either form of the header
		f, err = Parse(data, Options{})
		must(t, err)
		if got, _ := f.Section(".debug_info"); got != nil {
			t.Errorf("%s: a false size gives %d bytes", kind, len(got))
		}
	}
}

func TestSectionStart(t *testing.T) {
	var want []byte
	for i := 0; len(want) < 5*inflateStep; i++ {
		want = strconv.AppendInt(want, int64(i), 10)
	}
	padded := objcopy(t, shapes(t, "-g"), "--add-section", ".debug_large="+write(t, t.TempDir()+"/large", want))
	for _, kind := range []string{"zlib", "zlib-gnu", "zstd"} {
		f := open(t, objcopy(t, padded, "--compress-debug-sections="+kind), Options{})
		for _, n := range []int{1, inflateStep + 1, 3 * inflateStep} {
			if got := f.SectionStart(".debug_large", uint64(n)); len(got) < n || len(got) > n+inflateStep || !bytes.HasPrefix(want, got) {
				t.Errorf("%s: asked for %d bytes, got %d", kind, n, len(got))
			}
		}
		if got, _ := f.Section(".debug_large"); !bytes.Equal(got, want) {
			t.Errorf("%s: the rest differs", kind)
		}
	}

	f, err := Parse(read(t, objcopy(t, padded, "--compress-debug-sections=zlib")), Options{})
	must(t, err)
	raw := f.raw(f.section(".debug_large"))
	raw[len(raw)-1]++
	if got, _ := f.Section(".debug_large"); got != nil || f.SectionStart(".debug_large", 1) != nil {
		t.Error("a section with a false checksum has contents")
	}
}

func TestAltDebug(t *testing.T) {
	for _, flags := range [][]string{nil, {"--relative"}, {"--dwarf-5"}} {
		dir := t.TempDir()
		a, b := write(t, dir+"/a", read(t, shapes(t, "-g"))), write(t, dir+"/b", read(t, shapes(t, "-g", "-gdwarf-5")))
		testenv.Output(t, "dwz", slices.Concat(flags, []string{"-m", dir + "/common", a, b})...)
		if alt := open(t, a, Options{}).AltDebug(); alt == nil || alt.Path != dir+"/common" {
			t.Errorf("%v: the shared file was not found", flags)
		}
		must(t, os.Remove(dir+"/common"))
		write(t, dir+"/common", read(t, b))
		if open(t, a, Options{}).AltDebug() != nil {
			t.Errorf("%v: the wrong shared file was used", flags)
		}
	}
}

func TestDebuginfod(t *testing.T) {
	whole := open(t, shapes(t, "-g"), Options{})
	stripped := objcopy(t, whole.Path, "-S")
	right, wrong := read(t, whole.Path), read(t, shapes(t, "-g", "-gz"))
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch file := "/buildid/" + whole.BuildID() + "/debuginfo"; r.URL.Path {
		case "/right" + file:
			_, _ = w.Write(right)
		case "/wrong" + file:
			_, _ = w.Write(wrong)
		case "/cut" + file:
			w.Header().Set("Content-Length", "999999")
			_, _ = w.Write(right)
		case "/silent" + file:
			<-r.Context().Done()
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	t.Setenv("DEBUGINFOD_TIMEOUT", "1")
	for _, step := range []struct {
		name, urls     string
		allowed, found bool
		requests       int32
	}{
		{"not allowed", server.URL + "/right", false, false, 0},
		{"no servers", "", true, false, 0},
		{"wrong file", server.URL + "/wrong", true, false, 1},
		{"cut file", server.URL + "/cut", true, false, 1},
		{"no answer", server.URL + "/silent", true, false, 1},
		{"no answer before", server.URL + "/silent", true, false, 0},
		{"second server", server.URL + "/none " + server.URL + "/right/", true, true, 2},
		{"cached", server.URL + "/right", true, true, 0},
	} {
		t.Setenv("DEBUGINFOD_URLS", step.urls)
		found := open(t, stripped, Options{Debuginfod: step.allowed}).Debug() != nil
		if n := requests.Swap(0); found != step.found || n != step.requests {
			t.Errorf("%s: found %v after %d requests", step.name, found, n)
		}
	}
}
