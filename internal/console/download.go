package console

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// Downloads returns a watcher that says which debug files are downloaded, and which cannot be.
// If quiet, it gives only the warnings. It says nothing twice, though an object may be opened many times.
func Downloads(say func(string), quiet bool) func(objfile.Download) {
	var mu sync.Mutex
	said := map[string]bool{}
	return func(d objfile.Download) {
		what := "debug data for " + d.Object
		if d.Server != "" {
			what += " from " + d.Server
		}
		var text string
		switch {
		case d.Err != nil && !errors.Is(d.Err, objfile.ErrNotOnServers):
			text = fmt.Sprintf("warning: no %s: %v", what, d.Err)
		case quiet:
			return
		case d.Err != nil:
			text = fmt.Sprintf("no %s: %v", what, d.Err)
		case d.Size < 0:
			text = "downloading " + what
		default:
			text = fmt.Sprintf("downloading %s (%s)", what, formatSize(d.Size))
		}
		mu.Lock()
		defer mu.Unlock()
		if !said[text] {
			said[text] = true
			say(text)
		}
	}
}
