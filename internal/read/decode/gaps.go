package decode

import (
	"cmp"
	"os"
	"slices"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

// ofSideband reports whether the kernel wrote rec for the event that carries
// mappings and threads. Records that a recorder makes up have no thread.
func ofSideband(rec *perfdata.Record) bool {
	e := rec.Event
	return e != nil && rec.TID != 0 && e.Attr.Type == perfdata.TypeSoftware && e.Attr.Config == perfdata.ConfigDummy
}

// gapsOf reads the recording at path once more, for its gaps alone. It reports whether it could.
func gapsOf(path string, patched bool) ([]pair.Gap, bool) {
	if st, err := os.Stat(path); err != nil || !st.Mode().IsRegular() {
		return nil, false
	}
	src, err := perfdata.Open(path, perfdata.ReaderOptions{FileOrder: true, Skim: !patched})
	if err != nil {
		return nil, false
	}
	defer func() { _ = src.Close() }()
	if patched {
		return findPatchGaps(src), true
	}
	return findGaps(src), true
}

// findPatchGaps is findGaps for the patch engine. Its losses are the hits that the bounds on a recording
// have left out, of any thread. Each reaches back to the latest hit before it in the file.
// The kernel's losses are no gaps, since it records no entries or exits here.
func findPatchGaps(src *perfdata.Reader) (gaps []pair.Gap) {
	var latest uint64
	for {
		rec, err := src.Next()
		switch {
		case err != nil:
			slices.SortStableFunc(gaps, byStart)
			return gaps
		case rec.Type == perfdata.RecordSample && rec.Event.Name == probetab.BlockEvent:
			if h, err := packed.ReadHeader(blockOf(rec)); err == nil && h.Hits > 0 {
				latest = max(latest, h.Last)
			}
		case rec.Type == perfdata.RecordSample:
			latest = max(latest, rec.Time)
		case rec.Type == perfdata.RecordLost && rec.Lost > 0 && !fromKernel(rec.Event):
			gaps = append(gaps, pair.Gap{From: min(latest, max(rec.Time, 1)-1), To: max(rec.Time, latest+1), CPU: -1})
		}
	}
}

func byStart(a, b pair.Gap) int { return cmp.Compare(a.From, b.From) }

// findGaps reads src to its end, or to the first error, and returns its gaps by their start.
func findGaps(src *perfdata.Reader) []pair.Gap {
	// ring is a CPU's latest sample. The recorder drained it in some round, which
	// made room; every record of the next round but one was written after that.
	type ring struct {
		time, roomAt uint64
		round        int
	}
	const maxCPUs = 1 << 13
	var (
		gaps  []pair.Gap
		rings []ring
		round int
		first bool // no sample of this round has been seen
	)
	for {
		rec, err := src.Next()
		if err != nil {
			slices.SortStableFunc(gaps, byStart)
			return gaps
		}
		cpu := cpuOf(rec)
		switch rec.Type {
		case perfdata.RecordRound:
			round, first = round+1, true
		case perfdata.RecordSample:
			for i := 0; first && i < len(rings); i++ {
				if rings[i].roomAt == 0 && rings[i].round+2 <= round {
					rings[i].roomAt = rec.Time
				}
			}
			if first = false; cpu >= 0 && cpu < maxCPUs {
				for len(rings) <= cpu {
					rings = append(rings, ring{})
				}
				rings[cpu] = ring{time: rec.Time, round: round}
			}
		case perfdata.RecordLost, perfdata.RecordLostSamples:
			if rec.Lost == 0 {
				continue
			}
			g := pair.Gap{From: max(rec.Time, 1) - 1, To: rec.Time, CPU: cpu}
			if cpu >= 0 && cpu < len(rings) && rings[cpu].time != 0 {
				g.From = min(g.From, rings[cpu].time)
				if room := rings[cpu].roomAt; room > g.From {
					g.To = min(g.To, room)
				}
			} else if cpu >= 0 && !ofSideband(rec) {
				g.From = 0 // a ring too small for any sample so far
			}
			gaps = append(gaps, g)
		}
	}
}
