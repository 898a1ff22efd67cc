package perfdata

import (
	"bytes"
	"math/rand/v2"

	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

const baseFields = SampleIdentifier | SampleIP | SampleTID | SampleTime | SampleCPU | SampleRaw

func dummyEvent(ids ...uint64) Event {
	return Event{Name: "dummy", IDs: ids, Attr: Attr{
		Type: TypeSoftware, Config: ConfigDummy, SamplePeriod: 1, SampleType: baseFields,
		Flags: FlagSampleIDAll | FlagMmap | FlagMmap2 | FlagComm | FlagTask,
	}}
}

// probeEvent is a tracepoint with a number and a string.
func probeEvent(name string, config uint64, ids ...uint64) Event {
	return Event{
		Name: "probe_app:" + name, IDs: ids,
		Attr: Attr{Type: TypeTracepoint, Config: config, SamplePeriod: 1, SampleType: baseFields | SampleCallchain, Flags: FlagSampleIDAll},
		Format: &tracepoint.Format{
			System: "probe_app", Name: name, ID: config,
			Fields: append(tracepoint.CommonFields(),
				tracepoint.Field{Name: "arg1", Type: "s64", Offset: 8, Size: 8, Signed: true},
				tracepoint.Field{Name: "text", Type: "char", Kind: tracepoint.DataLoc, Offset: 16, Size: 4, Signed: true}),
			Print: `"arg1=%Ld text=\"%s\"", REC->arg1, __get_str(text)`,
		},
	}
}

func probeSample(config uint64, arg int) *Sample {
	raw := le.AppendUint32(appendWords(nil, pair(uint32(config), 42), uint64(arg)), 3<<16|20)
	return &Sample{IP: 0x401010, Callchain: []uint64{ContextUser, 0x401010, 0x401234}, Raw: append(raw, "hi\x00"...)}
}

func addEvent(t fataler, w *Writer, e Event) {
	_, err := w.AddEvent(e)
	must(t, err)
}

func noise(seed uint64, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(b)
	return b
}

const (
	storyRounds  = 6
	storyBuildID = "00112233445566778899aabbccddeeff"
)

// writeStory records a program on two CPUs that starts a thread and loads a
// library on the way. Sample i in time order has arg1 = i. The last third are "late".
func writeStory(t fataler, w *Writer, perRound, noteSize int) (notes [][]byte) {
	addEvent(t, w, dummyEvent(1, 2))
	addEvent(t, w, probeEvent("early", 700, 10, 11, 12, 13))
	start := Origin{PID: 42, TID: 42, Time: 1e9}
	must(t, w.WriteComm(start, Comm{PID: 42, TID: 42, Name: "app", Exec: true}))
	must(t, w.WriteMmap(start, Mmap{PID: 42, TID: 42, Start: 0x401000, Len: 0x1000, Prot: ProtRead | ProtExec, Flags: 2, Path: "/srv/app"}))
	must(t, w.AddBuildID("/srv/app", storyBuildID))
	config, id, tid := uint64(700), uint64(10), uint32(42)
	for round := range storyRounds {
		now := Origin{PID: 42, TID: 42, Time: 1e9 + uint64(round*perRound)*1000}
		switch round {
		case 2:
			id, tid = 12, 43
			must(t, w.WriteFork(now, Task{PID: 42, TID: 43, ParentPID: 42, ParentTID: 42}))
		case 4:
			config, id = 701, 20
			addEvent(t, w, probeEvent("late", config, 20, 21))
			must(t, w.WriteLost(now, 7))
		}
		if round%4 == 0 {
			notes = append(notes, append(noise(uint64(round), noteSize), bytes.Repeat([]byte("note"), round)...))
			must(t, w.WriteNote(notes[len(notes)-1]))
		}
		for cpu := range 2 {
			for i := round*perRound + cpu; i < (round+1)*perRound; i += 2 {
				o := Origin{ID: id + uint64(cpu), PID: 42, TID: tid, CPU: uint32(cpu), Time: 1e9 + uint64(i+1)*1000}
				must(t, w.WriteSample(o, ModeUser, probeSample(config, i)))
			}
		}
		must(t, w.FinishRound())
	}
	must(t, w.WriteExit(Origin{PID: 42, TID: 42, Time: 9e9}, Task{PID: 42, TID: 42}))
	return notes
}

func story(t fataler, m mode, perRound, noteSize int) []byte {
	var f memFile
	w := m.writer(t, &f)
	writeStory(t, w, perRound, noteSize)
	must(t, w.Close())
	return f.data
}

// argOf returns the arg1 of a probeSample.
func argOf(r Record) int {
	v, _ := r.Event.Format.Field("arg1").Int(r.Sample.Raw)
	return int(v)
}
