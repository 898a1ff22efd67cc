package decode

import (
	"cmp"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

// ofSideband reports whether the kernel wrote rec for the event that carries
// mappings and threads. Records that a recorder makes up have no thread.
func ofSideband(rec *perfdata.Record) bool {
	e := rec.Event
	return e != nil && rec.TID != 0 && e.Attr.Type == perfdata.TypeSoftware && e.Attr.Config == perfdata.ConfigDummy && e.Name != probetab.SwitchEvent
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

// noThread is the thread of a loss by threads that are not in the recording at all.
const noThread = math.MaxUint32

// findPatchGaps is findGaps for the patch engine. A thread's own loss reaches back to its latest hit. One without
// a thread is what the bounds on a recording have left out, and reaches back to the latest hit of any.
// The kernel's losses are no gaps, since it records no entries or exits here.
func findPatchGaps(src *perfdata.Reader) (gaps []pair.Gap) {
	latest := map[uint32]uint64{} // by thread, and of all under 0
	note := func(tid uint32, time uint64) { latest[tid], latest[0] = max(latest[tid], time), max(latest[0], time) }
	for {
		rec, err := src.Next()
		switch {
		case err != nil:
			slices.SortStableFunc(gaps, byStart)
			return gaps
		case rec.Type == perfdata.RecordSample && rec.Event.Name == probetab.BlockEvent:
			if h, err := packed.ReadHeader(blockOf(rec)); err == nil && h.Hits > 0 {
				note(rec.TID, h.Last)
			}
		case rec.Type == perfdata.RecordSample && !fromKernel(rec.Event):
			note(rec.TID, rec.Time)
		case rec.Type == perfdata.RecordLost && rec.Lost > 0 && !fromKernel(rec.Event) && rec.TID != noThread:
			last := latest[rec.TID]
			gaps = append(gaps, pair.Gap{From: min(last, max(rec.Time, 1)-1), To: max(rec.Time, last+1), CPU: -1, TID: rec.TID})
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
		case perfdata.RecordSample, unix.PERF_RECORD_SWITCH, unix.PERF_RECORD_SWITCH_CPU_WIDE:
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
