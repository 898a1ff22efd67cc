package objfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gouprobe/gouprobe/internal/units"
)

// The variables and their meanings are those of elfutils' debuginfod-client-config(7).

const (
	defaultTimeout = 30 * time.Second // for an answer, and then for each further MiB
	defaultMaxSize = 8 << 30
)

// ErrNotOnServers says that every server has answered, and that none has the file.
var ErrNotOnServers = errors.New("no server in DEBUGINFOD_URLS has it")

// Download is news of a debug file that is asked of a server: that it starts to arrive, or why it does not.
type Download struct {
	Object string // the file whose debug data it is
	Server string // without any password; "" if the news is not about one server
	Size   int64  // -1 if it is not known
	Err    error
}

var (
	// unreachable holds the servers that gave no answer, so that a program with many
	// libraries waits for each only once.
	unreachable sync.Map
	watcher     atomic.Pointer[func(Download)]
)

// WatchDownloads has f told of downloads, on any goroutine, until stop is called. Like the servers,
// it holds for the whole process.
func WatchDownloads(f func(Download)) (stop func()) {
	earlier := watcher.Swap(&f)
	return func() { watcher.Store(earlier) }
}

func (d Download) tell(err error) {
	if f := watcher.Load(); f != nil {
		d.Err = err
		(*f)(d)
	}
}

// fetchDebug returns the path of the debug file with a build id, from the cache
// or from a server in DEBUGINFOD_URLS. It returns "" if there is none.
func fetchDebug(object, id string) string {
	servers := strings.Fields(os.Getenv("DEBUGINFOD_URLS"))
	if len(servers) == 0 {
		return ""
	}
	if path := cachedDebug(id); path != "" {
		return path
	}
	failed := false
	for _, server := range servers {
		if strings.HasPrefix(server, "ima:") { // no server, but a policy for signatures
			continue
		}
		if _, down := unreachable.Load(server); down {
			failed = true
			continue
		}
		r := request{Download: Download{Object: object, Size: -1}, server: server, id: id}
		path, err := r.fetch()
		if err == nil {
			return path
		}
		if !errors.Is(err, ErrNotOnServers) {
			failed = true
			r.tell(err)
		}
	}
	if !failed {
		Download{Object: object, Size: -1}.tell(ErrNotOnServers)
	}
	return ""
}

// request asks one server for one file.
type request struct {
	Download
	server, id string // server is as it was typed
}

func (r *request) fetch() (path string, err error) {
	text := r.server
	if !strings.Contains(text, ":/") {
		text = "http://" + text // as curl takes it
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "file" && (u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		unreachable.Store(r.server, true)
		return "", errors.New("an entry of DEBUGINFOD_URLS is none of https://HOST, http://HOST, HOST:PORT and file:///FOLDER")
	}
	r.Server = u.Redacted()
	if u = u.JoinPath("buildid", r.id, "debuginfo"); u.Scheme != "file" {
		return r.download(u.String())
	}
	switch _, err := os.Stat(u.Path); {
	case errors.Is(err, fs.ErrNotExist):
		return "", ErrNotOnServers
	case err != nil:
		return "", err
	}
	return u.Path, checkBuildID(u.Path, r.id)
}

func checkBuildID(path, id string) error {
	f, err := OpenDebug(path)
	if err != nil {
		return errors.New("what it has is no ELF file that can be read")
	}
	defer func() { _ = f.Close() }()
	if f.BuildID() != id {
		return fmt.Errorf("its file does not have the build id %s", id)
	}
	return nil
}

func downloadTimeout() time.Duration {
	if d, err := units.Duration(os.Getenv("DEBUGINFOD_TIMEOUT")); err == nil && d > 0 {
		return d
	}
	return defaultTimeout
}

// maxDownload returns DEBUGINFOD_MAXSIZE, or 0 if there is none.
func maxDownload() (int64, error) {
	text := strings.TrimSpace(os.Getenv("DEBUGINFOD_MAXSIZE"))
	if n, err := strconv.ParseInt(text, 10, 64); text == "" || err == nil {
		return max(n, 0), nil
	}
	size, err := units.Size(text, 1)
	if err != nil {
		return 0, fmt.Errorf("DEBUGINFOD_MAXSIZE is %q; %w", text, err)
	}
	return size, nil
}

// download returns the file's path in the cache.
func (r *request) download(address string) (string, error) {
	maxSize, err := maxDownload()
	if err != nil {
		return "", err
	}
	limit, timeout := cmp.Or(maxSize, defaultMaxSize), downloadTimeout()
	tooLarge := fmt.Errorf("the file has over %d bytes; raise DEBUGINFOD_MAXSIZE to fetch it", limit)
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	stalled := time.AfterFunc(timeout, func() {
		cancel(fmt.Errorf("no progress in %v; raise DEBUGINFOD_TIMEOUT to wait longer", timeout))
	})
	defer stalled.Stop()
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	if maxSize > 0 {
		get.Header.Set("X-Debuginfod-Maxsize", strconv.FormatInt(maxSize, 10))
	}
	response, err := http.DefaultClient.Do(get)
	if err != nil {
		unreachable.Store(r.server, true)
		return "", cmp.Or(context.Cause(ctx), errors.Unwrap(err), err) // err itself repeats the address
	}
	defer func() { _ = response.Body.Close() }()
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return "", ErrNotOnServers
	case status == http.StatusNotAcceptable && maxSize > 0, status == http.StatusOK && response.ContentLength > limit:
		return "", tooLarge
	case status != http.StatusOK:
		return "", fmt.Errorf("it answered %q", response.Status)
	}
	r.Size = response.ContentLength
	r.tell(nil)
	return storeDebug(r.id, func(w io.Writer) error {
		for size := int64(0); ; {
			stalled.Reset(timeout)
			n, err := io.CopyN(w, response.Body, min(limit-size, 1<<20)+1)
			switch size += n; {
			case size > limit:
				return tooLarge
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
				return cmp.Or(context.Cause(ctx), fmt.Errorf("the download broke off: %w", err))
			}
		}
	})
}
