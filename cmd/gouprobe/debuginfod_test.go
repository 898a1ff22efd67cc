package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// debugServer serves one program's debug file on loopback, and from a folder.
type debugServer struct{ url, folder, stripped, id string }

func startDebugServer(t *testing.T) debugServer {
	app := testenv.Build(t, "gcc", "demo/app.c", "-g", "-O0", "-Wl,--build-id")
	s := debugServer{folder: t.TempDir(), stripped: filepath.Join(t.TempDir(), "app")}
	s.id = regexp.MustCompile(`Build ID: (\w+)`).FindStringSubmatch(testenv.Output(t, "readelf", "-n", app))[1]
	file := filepath.Join(s.folder, "buildid", s.id, "debuginfo")
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	testenv.Output(t, "objcopy", "--only-keep-debug", app, file)
	testenv.Output(t, "objcopy", "-S", app, s.stripped)
	data, err := os.ReadFile(file)
	must(t, err)
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(s.folder)))
	mux.HandleFunc("/busy/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	mux.HandleFunc("/unsized/", func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		_, _ = w.Write(data)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// freshCache gives gouprobe and elfutils an empty home, and nothing else to go by.
func freshCache(t *testing.T, urls string) (home string) {
	home = t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("DEBUGINFOD_URLS", urls)
	for _, name := range []string{"XDG_CACHE_HOME", "DEBUGINFOD_CACHE_PATH", "DEBUGINFOD_MAXSIZE", "http_proxy", "all_proxy", "ALL_PROXY"} {
		t.Setenv(name, "")
	}
	return home
}

// finds reports whether gouprobe has the debug data, and what it said.
func (s debugServer) finds() (bool, string) {
	out, said, _ := gouprobe("probe -x APP -V parse", "APP", s.stripped)
	return strings.Contains(out, "mode"), said
}

func (s debugServer) elfutilsFinds(t *testing.T) bool {
	return exec.Command(testenv.Tool(t, "debuginfod-find"), "debuginfo", s.id).Run() == nil
}

func TestDebuginfodSettingsMeanWhatTheyDoToElfutils(t *testing.T) {
	s := startDebugServer(t)
	host := strings.TrimPrefix(s.url, "http://")
	for _, c := range []struct {
		urls, maxSize string
		found         bool
		said          string
	}{
		{s.url, "", true, "gouprobe: downloading debug data for " + s.stripped + " from " + s.url + " ("},
		{host, "0", true, "downloading"},
		{"http://me:secret@" + host + "/", "10000000", true, "from http://me:xxxxx@"},
		{"file://" + s.folder, "", true, ""},
		{"file://" + s.folder + "/none " + s.url + "/unsized", "", true, "downloading"},
		{s.url, "100", false, "over 100 bytes; raise DEBUGINFOD_MAXSIZE"},
		{s.url + "/none", "", false, "no server in DEBUGINFOD_URLS has it"},
		{s.url + "/busy", "", false, `warning: no debug data for ` + s.stripped + " from " + s.url + `/busy: it answered "503`},
		{"nonsense://" + host, "", false, "is none of https://HOST"},
	} {
		freshCache(t, c.urls)
		t.Setenv("DEBUGINFOD_MAXSIZE", c.maxSize)
		if found, said := s.finds(); found != c.found || !strings.Contains(said, c.said) || strings.Contains(said, "secret") {
			t.Errorf("%+v: found %v, and said %q", c, found, said)
		}
		// A download may be over before elfutils looks at its size.
		if t.Setenv("HOME", t.TempDir()); c.maxSize != "100" && s.elfutilsFinds(t) != c.found {
			t.Errorf("%+v: elfutils disagrees", c)
		}
	}
	freshCache(t, s.url+"/unsized")
	t.Setenv("DEBUGINFOD_MAXSIZE", "1k")
	if found, said := s.finds(); found || !strings.Contains(said, "over 1024 bytes") {
		t.Errorf("without a length: found %v, and said %q", found, said)
	}
}

func TestDebuginfodSharesElfutilsCache(t *testing.T) {
	s := startDebugServer(t)
	ours := func() bool { found, _ := s.finds(); return found }
	theirs := func() bool { return s.elfutilsFinds(t) }
	for place, choose := range map[string]func(home string){
		"default":  func(string) {},
		"XDG":      func(string) { t.Setenv("XDG_CACHE_HOME", t.TempDir()) },
		"variable": func(string) { t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir()) },
		"old":      func(home string) { must(t, os.Mkdir(home+"/.debuginfod_client_cache", 0o700)) },
	} {
		for i, clients := range [][2]func() bool{{ours, theirs}, {theirs, ours}} {
			choose(freshCache(t, s.url))
			fetched := clients[0]()
			if t.Setenv("DEBUGINFOD_URLS", s.url+"/none"); !fetched || !clients[1]() {
				t.Errorf("%s cache, order %d: fetched %v, and not found again", place, i, fetched)
			}
		}
	}
	freshCache(t, s.url+"/none")
	missed := !theirs()
	if t.Setenv("DEBUGINFOD_URLS", s.url); !missed || !ours() || !theirs() {
		t.Error("a download does not replace elfutils' note of a miss")
	}
}
