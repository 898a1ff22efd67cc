package objfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	defaultTimeout = 30 * time.Second // for an answer, and then for each further MiB
	maxDownload    = 8 << 30
)

// unreachable holds the servers that gave no answer, so that a program with many
// libraries waits for each only once.
var unreachable sync.Map

// fetchDebug returns the path of the debug file with a build id, from the cache
// or from a server in DEBUGINFOD_URLS. It returns "" if there is none.
func fetchDebug(id string) string {
	servers := strings.Fields(os.Getenv("DEBUGINFOD_URLS"))
	cache, err := os.UserCacheDir()
	if len(servers) == 0 || err != nil {
		return ""
	}
	path := filepath.Join(cache, "gouprobe", "debuginfod", id+".debug")
	if hasBuildID(path, id) {
		return path
	}
	for _, server := range servers {
		if _, down := unreachable.Load(server); !down && download(server, id, path) == nil {
			return path
		}
	}
	return ""
}

func hasBuildID(path, id string) bool {
	f, err := OpenDebug(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	return f.BuildID() == id
}

func downloadTimeout() time.Duration {
	if seconds, err := strconv.ParseUint(os.Getenv("DEBUGINFOD_TIMEOUT"), 10, 16); err == nil && seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	return defaultTimeout
}

// download creates path only if the whole file arrived and has the build id.
func download(server, id, path string) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stalled := time.AfterFunc(downloadTimeout(), cancel)
	defer stalled.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(server, "/")+"/buildid/"+id+"/debuginfo", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		unreachable.Store(server, true)
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "partial")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	for size := 0; size < maxDownload && err == nil; size += 1 << 20 {
		stalled.Reset(downloadTimeout())
		_, err = io.CopyN(partial, response.Body, 1<<20)
	}
	if closeErr := partial.Close(); closeErr != nil {
		return closeErr
	}
	if !errors.Is(err, io.EOF) || !hasBuildID(partial.Name(), id) {
		return fmt.Errorf("%s did not send the whole file with build id %s", server, id)
	}
	return os.Rename(partial.Name(), path)
}
