package export

import (
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/perfdata"
)

// infoOf returns where and when a recording was made. The stream must have Source.Reread.
func infoOf(events *stream.Stream) (perfdata.Info, error) {
	r, err := perfdata.Open(events.Path, perfdata.ReaderOptions{Skim: true})
	if err != nil {
		return perfdata.Info{}, err
	}
	_, _ = r.Next() // a pipe's description comes before its first record; the event stream reports damage
	return r.Info(), r.Close()
}
