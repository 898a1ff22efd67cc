package profile

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
)

// The field numbers of pprof's proto/profile.proto.
const (
	profileSample = 2
	profileString = 6

	sampleLocations = 1
	sampleValues    = 2
	sampleLabel     = 3

	labelKey    = 1
	labelText   = 2
	labelNumber = 3
)

// sampleWriter adds samples to an encoded profile. Recursion can give millions
// of stacks, which as pprof's structures would take gigabytes.
type sampleWriter struct {
	out               *output.Buffer
	measures, periods []string // the sample types
	several           bool     // there is more than one recording
	strings           uint64   // how many the profile has so far
}

func (w *sampleWriter) write(head []byte, samples []*sample) {
	w.out.B = append(w.out.B, head...)
	for len(head) > 0 {
		field, _, size := protowire.ConsumeField(head)
		if head = head[size:]; field == profileString {
			w.strings++
		}
	}
	encoded := map[*labels]output.Message{}
	for _, s := range samples {
		if s.calls|s.wall|s.events == 0 {
			continue
		}
		if encoded[s.labels] == nil {
			encoded[s.labels] = w.labels(s.labels)
		}
		m, whole := output.Message(w.out.B).Begin(profileSample)
		m, list := m.Begin(sampleLocations)
		for n := s.node; n.location != nil; n = n.parent {
			m = m.Varint(n.location.id())
		}
		m, list = m.End(list).Begin(sampleValues)
		for _, name := range w.measures {
			m = m.Varint(s.measure(name))
		}
		for _, event := range w.periods {
			period := uint64(0)
			if event == s.labels.event {
				period = s.period
			}
			m = m.Varint(period)
		}
		w.out.B = append(m.End(list), encoded[s.labels]...).End(whole)
		if w.out.Spill() != nil {
			return
		}
	}
}

func (w *sampleWriter) labels(l *labels) output.Message {
	label := func(key string, field protowire.Number, value uint64) output.Message {
		return output.Message{}.Bytes(sampleLabel, output.Message{}.Uint(labelKey, w.addString(key)).Uint(field, value))
	}
	m := slices.Concat(
		label("pid", labelNumber, uint64(l.pid)), label("tid", labelNumber, uint64(l.tid)), label("comm", labelText, w.addString(l.comm)))
	if host := l.recording.Host; host != "" {
		m = append(m, label("host", labelText, w.addString(names.Escape(host)))...)
	}
	if w.several {
		m = append(m, label("recording", labelText, w.addString(names.Escape(l.recording.Path)))...)
	}
	if l.event != "" {
		m = append(m, label("event", labelText, w.addString(l.event))...)
	}
	return m
}

// addString returns the index of a new entry in the profile's strings.
func (w *sampleWriter) addString(s string) uint64 {
	w.out.B = output.Message(w.out.B).Text(profileString, s)
	w.strings++
	return w.strings - 1
}
