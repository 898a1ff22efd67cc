package stream

import (
	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/report"
)

// TypeStretch is the type of an event that stands for the calls and returns of many whole calls, all of which
// are selected. Its Call is the one around them. Only a view with Needs.Stretches gets it.
const TypeStretch = report.Type(pair.KindStretch)

// Stretch goes through those calls and returns. Until Next has been called, it is at none.
type Stretch struct{ *decode.Stretch }

// Stretch returns the calls of an event of TypeStretch. They can be gone through once.
func (e *Event) Stretch() Stretch { return Stretch{&e.batch.Stretch} }

// Func returns the function of the present call.
func (s Stretch) Func() *report.Func { return (*report.Func)(s.Stretch.Func()) }

// Ending returns how the present call ends.
func (s Stretch) Ending() report.End { return report.End(s.End) }

// Values are those of a call or a return, in an [Event] or in a [Stretch].
type Values interface {
	Args() []report.Value
	Results() []report.Value
	// Integers is a faster way to the same, for a view that formats them on another goroutine; see
	// [decode.Batch.Integers]. The data is valid as long as the event. If ok is false, ask for the others.
	Integers() (d *value.Integers, data []byte, ok bool)
}

// Integers is that of [Values].
func (e *Event) Integers() (d *value.Integers, data []byte, ok bool) {
	if e.batch == nil { // the event is a view's own making
		return nil, nil, false
	}
	return e.batch.Integers()
}
