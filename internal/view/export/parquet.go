package export

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"

	"github.com/parquet-go/parquet-go"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/report"
)

// callRow is the table's schema, which is the same for all recordings. An optional string that is empty
// is NULL. Spark has neither unsigned integers nor timestamps in ns, so no column does.
type callRow struct {
	Host      string `parquet:"host,optional,dict"`
	Recording int64  `parquet:"recording,delta"`
	ID        int64  `parquet:"id,delta"`
	Parent    *int64 `parquet:"parent"`
	PID       int32  `parquet:"pid,delta"`
	TID       int32  `parquet:"tid,delta"`
	Comm      string `parquet:"comm,dict"`
	Track     int32  `parquet:"track,delta"`
	Depth     int32  `parquet:"depth,delta"`

	Func   string `parquet:"func,dict"`
	Symbol string `parquet:"symbol,dict"`
	Object string `parquet:"object,dict"`
	Source string `parquet:"source,optional,dict"`

	Start     *int64 `parquet:"start"`
	StartedAt *int64 `parquet:"started_at,timestamp(microsecond)"`
	Dur       *int64 `parquet:"dur"`
	Self      *int64 `parquet:"self"`
	Total     *int64 `parquet:"total"`
	End       string `parquet:"end,dict"`

	Args       []byte `parquet:"args,optional,json"`
	Ret        []byte `parquet:"ret,optional,json"`
	ArgsPretty []byte `parquet:"args_pretty,optional,json"`
	RetPretty  []byte `parquet:"ret_pretty,optional,json"`
	ArgsText   []byte `parquet:"args_text,optional,string"`
	RetText    []byte `parquet:"ret_text,optional,string"`

	Overhead      *int64 `parquet:"overhead"`
	SelfOverhead  *int64 `parquet:"self_overhead"`
	Waited        int64  `parquet:"waited,delta"`
	Blocked       *int64 `parquet:"blocked"`
	Preempted     *int64 `parquet:"preempted"`
	OffCPUUnknown *int64 `parquet:"off_cpu_unknown"`
	Lost          int64  `parquet:"lost,delta"`
}

const (
	batchRows  = 1 << 10
	batchBytes = 1 << 20 // of values
	// A row group stays in memory until it is complete.
	groupRows  = 1 << 19
	groupBytes = 32 << 20 // of values
)

// valueTexts are the arguments or the results of a call, in the forms of their three columns.
type valueTexts struct{ json, pretty, text []byte }

func (v *valueTexts) setArgs(args []value.Value) {
	v.json, v.pretty = listing.AppendBothForms(v.json[:0], v.pretty[:0], listing.AppendJSONValues, args)
	v.text = listing.AppendValues(v.text[:0], args, ", ")
}

// setResults puts the outputs of a library call only in the text.
func (v *valueTexts) setResults(values []value.Value) {
	if len(values) == 1 && values[0].Name == "ret" {
		v.text = values[0].AppendText(v.text[:0])
	} else {
		v.text = listing.AppendValues(v.text[:0], values, ", ")
	}
	v.json, v.pretty = v.json[:0], v.pretty[:0]
	results, _ := value.SplitOutputs(values)
	if len(results) > 0 {
		v.json, v.pretty = listing.AppendBothForms(v.json, v.pretty, listing.AppendJSONResults, results)
	}
	if len(results) == 1 && results[0].Kind() == value.KindUnknown {
		v.json = v.json[:0] // SQL's NULL, and not JSON's
	}
}

// pendingRow is what is known of a call before it ends.
type pendingRow struct {
	id   int64
	tid  int
	comm string
	args valueTexts
	// around is the innermost call of the same function around this one, and counted is what such
	// calls inside this one have in their column total.
	around  *pendingRow
	counted uint64
}

type funcOnTrack struct {
	fn    *report.Func
	track int
}

// funcColumns are a function's columns.
type funcColumns struct{ name, symbol, object, source string }

type callTable struct {
	events *stream.Stream
	w      *parquet.GenericWriter[callRow]
	host   string
	clock  *perfdata.Clock

	recording, lastID int64
	open              stream.Slots[pendingRow]
	innermost         map[funcOnTrack]*pendingRow
	funcs             []*funcColumns // by Func.Index
	lost              int64          // since the last row
	otherEvents       uint64
	results           valueTexts

	batch        []callRow
	numbers      []int64 // what the batch points to
	texts        []byte
	bytesInGroup int
}

// Parquet writes a table with a row for each call, in the order of their ends. The stream must have Source.Reread.
func Parquet(w io.Writer, events *stream.Stream) error {
	info, err := infoOf(events)
	if err != nil {
		return err
	}
	t := &callTable{
		events: events, host: names.Escape(info.Hostname), clock: info.Clock, innermost: map[funcOnTrack]*pendingRow{},
		// Ids count up from a random start, so that those of different files do not meet.
		recording: rand.Int64N(1<<63 - 1<<48),
		w: parquet.NewGenericWriter[callRow](w, parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(groupRows),
			parquet.DefaultEncodingFor(parquet.Int64, &parquet.DeltaBinaryPacked)),
	}
	t.lastID, events.Opened = t.recording, t.opened
	if err := events.Each(t.add); err != nil {
		return err
	}
	if len(t.batch) > 0 {
		t.batch[len(t.batch)-1].Lost += t.lost
	}
	t.w.SetKeyValueMetadata("gouprobe.lost_samples", strconv.FormatUint(events.Lost(), 10))
	t.w.SetKeyValueMetadata("gouprobe.dropped_returns", strconv.FormatUint(events.Dropped(), 10))
	if events.WarnOfGaps(); t.otherEvents > 0 {
		events.Warn(fmt.Sprintf("the table has only calls, so %d other events are left out; --format ctf keeps them", t.otherEvents))
	}
	if err := t.writeBatch(); err != nil {
		return err
	}
	return t.w.Close()
}

func (t *callTable) opened(c *stream.Call) {
	t.lastID++
	p, key := t.open.Of(c), funcOnTrack{c.Func, c.Track}
	*p = pendingRow{id: t.lastID, args: p.args, around: t.innermost[key]}
	t.innermost[key] = p
}

func (t *callTable) add(e *stream.Event) error {
	switch e.Type {
	case report.TypeCall:
		p := t.open.Of(e.Selected)
		p.tid, p.comm = e.TID, e.Comm
		p.args.setArgs(e.Args())
	case report.TypeReturn:
		// The last row is still in the batch at the end, when it gets the losses that follow it.
		if len(t.batch) == batchRows || len(t.texts) >= batchBytes {
			if err := t.writeBatch(); err != nil {
				return err
			}
		}
		t.addRow(e.Selected, e)
	case report.TypeLost:
		t.lost += int64(e.Count)
	default:
		t.otherEvents++
	}
	return nil
}

func (t *callTable) addRow(c *stream.Call, e *stream.Event) {
	p, fn := t.open.Of(c), t.namesOf(c.Func)
	t.batch = append(t.batch, callRow{})
	r := &t.batch[len(t.batch)-1]
	r.Host, r.Recording, r.ID, r.Track, r.Depth = t.host, t.recording, p.id, int32(c.Track), int32(c.Depth)
	r.Func, r.Symbol, r.Object, r.Source = fn.name, fn.symbol, fn.object, fn.source
	r.End, r.Waited, r.Lost, t.lost = c.End.String(), int64(c.Waited), t.lost, 0
	if c.Outer != nil {
		r.Parent = t.number(uint64(t.open.Of(c.Outer).id))
	}
	if c.Entered() {
		r.Start = t.number(c.Start)
		r.Args, r.ArgsPretty, r.ArgsText = t.text(p.args.json), t.text(p.args.pretty), t.text(p.args.text)
		if t.clock != nil {
			r.StartedAt = t.number((t.clock.Wall + c.Start - t.clock.Time) / 1000)
		}
	} else {
		p.tid, p.comm = e.TID, e.Comm
	}
	r.PID, r.TID, r.Comm = int32(e.PID), int32(p.tid), names.Escape(p.comm)
	if results := e.Results(); len(results) > 0 {
		t.results.setResults(results)
		r.Ret, r.RetPretty, r.RetText = t.text(t.results.json), t.text(t.results.pretty), t.text(t.results.text)
	}
	t.setTimes(r, c, p)
	if key := (funcOnTrack{c.Func, c.Track}); p.around == nil {
		delete(t.innermost, key)
	} else {
		t.innermost[key] = p.around
		p.around.counted += p.counted
	}
}

func (t *callTable) setTimes(r *callRow, c *stream.Call, p *pendingRow) {
	if c.Timed || c.Folded {
		r.Self, r.SelfOverhead = t.number(c.Self), t.number(c.SelfOverhead)
	}
	if !c.Timed {
		return
	}
	total := c.Dur - min(p.counted, c.Dur)
	p.counted += total
	r.Dur, r.Total, r.Overhead = t.number(c.Dur), t.number(total), t.number(c.Overhead)
	if t.events.HasOffCPU() {
		r.Blocked, r.Preempted, r.OffCPUUnknown = t.number(c.OffCPU.Blocked), t.number(c.OffCPU.Preempted), t.number(c.OffCPU.Unknown)
	}
}

// number returns a copy of n that lasts as long as the batch.
func (t *callTable) number(n uint64) *int64 {
	t.numbers = append(t.numbers, int64(n))
	return &t.numbers[len(t.numbers)-1]
}

// text is like number. An empty text becomes NULL.
func (t *callTable) text(s []byte) []byte {
	if len(s) == 0 {
		return nil
	}
	t.texts = append(t.texts, s...)
	return t.texts[len(t.texts)-len(s):]
}

// namesOf escapes a function's names, since readers refuse a file with a string that is not UTF-8.
func (t *callTable) namesOf(fn *report.Func) *funcColumns {
	for fn.Index >= len(t.funcs) {
		t.funcs = append(t.funcs, nil)
	}
	if t.funcs[fn.Index] == nil {
		t.funcs[fn.Index] = &funcColumns{names.Escape(fn.Name), names.Escape(fn.Symbol), names.Escape(fn.Object), names.Escape(fn.Source)}
	}
	return t.funcs[fn.Index]
}

func (t *callTable) writeBatch() error {
	_, err := t.w.Write(t.batch)
	if t.bytesInGroup += len(t.texts); err == nil && t.bytesInGroup >= groupBytes {
		t.bytesInGroup, err = 0, t.w.Flush()
	}
	t.batch, t.numbers, t.texts = t.batch[:0], t.numbers[:0], t.texts[:0]
	return err
}
