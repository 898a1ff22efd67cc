package objfile

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"syscall"
)

// sharedCache returns the folder in which elfutils keeps downloads for gdb, perf and others
// (make_cache_path in debuginfod-client.c).
func sharedCache() string {
	if dir := os.Getenv("DEBUGINFOD_CACHE_PATH"); dir != "" {
		return dir
	}
	home := cmp.Or(os.Getenv("HOME"), "/")
	old := filepath.Join(home, ".debuginfod_client_cache")
	if _, err := os.Stat(old); err == nil {
		return old
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "debuginfod_client")
}

// writableCache is sharedCache, unless root runs with another user's environment, as under sudo -E.
// That user's tools could neither read nor replace what root put into their cache.
func writableCache() string {
	cache := sharedCache()
	if os.Geteuid() != 0 || ownerOf(cache) == 0 {
		return cache
	}
	home := "/root"
	if root, err := user.LookupId("0"); err == nil {
		home = root.HomeDir
	}
	return filepath.Join(home, ".cache", "debuginfod_client")
}

// ownerOf returns the owner of path, or of the nearest folder above it that exists.
func ownerOf(path string) uint32 {
	var st syscall.Stat_t
	for syscall.Stat(path, &st) != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return st.Uid
}

// cachedDebug returns the path of an earlier download, or "". It passes over the empty file by which
// elfutils remembers a miss.
func cachedDebug(id string) string {
	paths := []string{filepath.Join(sharedCache(), id, "debuginfo"), filepath.Join(writableCache(), id, "debuginfo")}
	if dir, err := os.UserCacheDir(); err == nil {
		paths = append(paths, filepath.Join(dir, "gouprobe", "debuginfod", id+".debug")) // of earlier releases
	}
	for _, path := range paths {
		if checkBuildID(path, id) == nil {
			return path
		}
	}
	return ""
}

// storeDebug adds a file to the cache, but only if write succeeds and the file has the build id.
func storeDebug(id string, write func(io.Writer) error) (path string, err error) {
	dir := filepath.Join(writableCache(), id)
	var partial *os.File
	if err = os.MkdirAll(dir, 0o700); err == nil {
		partial, err = os.CreateTemp(dir, "debuginfo.")
	}
	if err != nil {
		return "", fmt.Errorf("%w; choose another cache with DEBUGINFOD_CACHE_PATH", err)
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	if err := cmp.Or(write(partial), partial.Close()); err != nil {
		return "", err
	}
	if err := cmp.Or(checkBuildID(partial.Name(), id), os.Chmod(partial.Name(), 0o400)); err != nil {
		return "", err
	}
	path = filepath.Join(dir, "debuginfo")
	return path, os.Rename(partial.Name(), path)
}
