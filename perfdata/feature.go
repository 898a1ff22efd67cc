package perfdata

import (
	"bytes"
	"encoding/hex"
	"errors"

	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
)

// The numbers and layouts of features are those of perf's util/header.c.
const (
	featTracingData = 1
	featBuildID     = 2
	featHostname    = 3
	featOSRelease   = 4
	featArch        = 6
	featCPUs        = 7
	featCmdline     = 11
	featEventDesc   = 12
	featClockID     = 23
	featDirectory   = 24
	featCompressed  = 27
	featClockData   = 29
)

// Info is what a file says about the recording as a whole. Fields that it does not give are zero.
type Info struct {
	Cmdline                   []string // the recorder's own
	Hostname, OSRelease, Arch string   // as uname gives them
	// CPUs counts the machine's processors, with those that are offline. It must be above the CPU of
	// every record: perf 7.3 shows any other record on CPU 0.
	CPUs        int
	OfflineCPUs int
	// Clock is set if times come from a POSIX clock.
	Clock *Clock
}

// Clock ties the times of records to the time of day.
type Clock struct {
	ID int32 // as for clock_gettime
	// Time on that clock and Wall, since the epoch, are one instant in nanoseconds.
	Time, Wall uint64
}

type feature struct {
	id   uint64
	data []byte
}

// tagged returns the feature as a note or a pipe's record holds it.
func (f feature) tagged() []byte { return append(appendWords(nil, f.id), f.data...) }

// usedFeature reports whether a Reader may have a use for a feature's contents.
func usedFeature(id uint64) bool { return id <= featEventDesc || id == featClockData }

// splitFeature is the reverse of feature.tagged.
func splitFeature(b []byte) feature {
	c := wire.Cursor{Rest: b}
	id := c.U64()
	return feature{id, c.Rest}
}

var errShort = errors.New("it is cut short")

func (info *Info) features() []feature {
	var list []feature
	for id, s := range []string{featHostname: info.Hostname, featOSRelease: info.OSRelease, featArch: info.Arch} {
		if s != "" {
			list = append(list, feature{uint64(id), wire.AppendString(nil, s)})
		}
	}
	if n := uint32(info.CPUs); n > 0 {
		list = append(list, feature{featCPUs, appendWords(nil, pair(n, n-uint32(min(max(info.OfflineCPUs, 0), info.CPUs))))})
	}
	if c := info.Clock; c != nil {
		const resolution, version = 1, 1
		list = append(list, feature{featClockID, appendWords(nil, resolution)},
			feature{featClockData, appendWords(nil, pair(version, uint32(c.ID)), c.Wall, c.Time)})
	}
	// The command line is written even if it is empty, so that every file starts with a note.
	cmdline := le.AppendUint32(nil, uint32(len(info.Cmdline)))
	for _, arg := range info.Cmdline {
		cmdline = wire.AppendString(cmdline, arg)
	}
	return append(list, feature{featCmdline, cmdline})
}

// decode stores a feature in info. It ignores one that Info has no field for, and stores nothing of
// one that is cut short.
func (info *Info) decode(f feature) error {
	c := wire.Cursor{Rest: f.data}
	next := *info
	switch f.id {
	case featHostname:
		next.Hostname = c.String()
	case featOSRelease:
		next.OSRelease = c.String()
	case featArch:
		next.Arch = c.String()
	case featCPUs:
		all, online := c.U32(), c.U32()
		next.CPUs, next.OfflineCPUs = int(all), int(all-min(online, all))
	case featClockData:
		c.U32()
		next.Clock = &Clock{ID: int32(c.U32()), Wall: c.U64(), Time: c.U64()}
	case featCmdline:
		next.Cmdline = nil
		for n := c.U32(); n > 0 && !c.Short; n-- {
			next.Cmdline = append(next.Cmdline, c.String())
		}
	}
	if c.Short {
		return errShort
	}
	*info = next
	return nil
}

func eventDescFeature(events []*Event) feature {
	b := appendWords(nil, pair(uint32(len(events)), attrSize))
	for _, e := range events {
		b = le.AppendUint32(e.Attr.append(b), uint32(len(e.IDs)))
		b = appendWords(wire.AppendString(b, e.Name), e.IDs...)
	}
	return feature{featEventDesc, b}
}

// decodeEventNames returns the names in EVENT_DESC, which follows the order of the attrs.
func decodeEventNames(data []byte) ([]string, error) {
	c := wire.Cursor{Rest: data}
	var names []string
	for n, size := c.U32(), c.U32(); n > 0 && !c.Short; n-- {
		c.Bytes(uint64(size))
		ids := c.U32()
		names = append(names, c.String())
		c.Words(uint64(ids))
	}
	if c.Short {
		return nil, errShort
	}
	return names, nil
}

const maxBuildID = 20

// buildIDRecord returns a struct perf_record_header_build_id. The feature is a series of them.
func buildIDRecord(path string, id []byte) []byte {
	b := le.AppendUint32(beginRecord(nil, recordBuildID, uint16(ModeUser)|miscBuildIDSize), hostPID)
	var field [maxBuildID + 4]byte
	field[maxBuildID] = byte(copy(field[:maxBuildID], id))
	return sealRecord(appendName(append(b, field[:]...), path))
}

func decodeBuildIDs(data []byte, into map[string]string) error {
	const idAt, pathAt = headerSize + 4, headerSize + 4 + maxBuildID + 4
	for len(data) > 0 {
		if len(data) < pathAt || recordSize(data) < pathAt || recordSize(data) > len(data) {
			return errShort
		}
		b := data[:recordSize(data)]
		data = data[len(b):]
		id := b[idAt : idAt+maxBuildID]
		if recordMisc(b)&miscBuildIDSize != 0 {
			id = id[:min(b[idAt+maxBuildID], maxBuildID)]
		} else {
			// Before 5.11, perf padded short ids and kept no length.
			for bytes.HasSuffix(id, []byte{0, 0, 0, 0}) {
				id = id[:len(id)-4]
			}
		}
		if len(id) > 0 {
			into[string(wire.UntilNUL(b[pathAt:]))] = hex.EncodeToString(id)
		}
	}
	return nil
}
