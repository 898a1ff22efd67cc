// Package testobj opens programs and libraries for tests. It is apart from testenv, which objfile's own tests import.
package testobj

import (
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// Open returns the object at path, which stays open until the test ends.
func Open(t testing.TB, path string) *objfile.File {
	t.Helper()
	f, err := objfile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}
