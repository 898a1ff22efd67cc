package stream

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

const (
	maxEvidence = 256  // names or labels kept for a comparison
	maxSearches = 4096 // events whose names are collected; a name may be absent from millions
	maxListed   = 8
)

// evidence is what the events so far show about one comparison. Types are known only from values, so
// a mistake in a condition can be told only at the end of the recording.
type evidence struct {
	tested, present bool
	fits            bool   // some value could make it true, and another value of that type false
	misfit          string // why a value could not
	labels          []string
	searches        int
	others          []string // the paths that events had in place of this one
}

func remember(list []string, s string) []string {
	if len(list) == maxEvidence || slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

// noteAbsent takes the values of an event that lacks c's.
func (e *evidence) noteAbsent(c *comparison, values []value.Value) {
	if e.tested = true; e.present || e.searches == maxSearches {
		return
	}
	e.searches++
	values, outputs := value.SplitOutputs(values)
	for _, v := range outputs {
		e.others = remember(e.others, resultName+"."+v.Name[len(value.OutputPrefix):])
	}
	switch {
	case c.path[0] != resultName:
		e.collect("", values, len(c.path))
	case len(values) == 1:
		e.others = remember(e.others, resultName)
		e.collect(resultName+".", values[0].Pretty().Fields(), len(c.path)-1)
	default:
		e.collect(resultName+".", values, max(len(c.path)-1, 1))
	}
}

func (e *evidence) collect(prefix string, values []value.Value, depth int) {
	for i := 0; i < len(values) && depth > 0; i++ {
		if v := &values[i]; v.Name != "" {
			e.others = remember(e.others, prefix+v.Name)
			e.collect(prefix+v.Name+".", v.Pretty().Fields(), depth-1)
		} else if len(values) == 1 {
			e.collect(prefix, v.Fields(), depth)
		}
	}
}

// note takes a value that c is applied to.
func (e *evidence) note(c *comparison, v *value.Value) {
	if e.tested, e.present = true, true; e.fits {
		return
	}
	switch kind := v.Kind(); {
	case kind == value.KindUnknown || kind == value.KindUnreadable && !c.isNumber: // it says nothing about the type
	case c.compare(v) != unknown && (c.isNull() || c.isNullopt(v)):
		e.fits = true
	case kind == value.KindVariant:
		e.noteVariant(c, v)
	case !c.isNumber && (kind == value.KindEnum || kind == value.KindPointer && v.Text() != ""):
		e.labels = remember(e.labels, v.Text())
		e.fits = v.Text() == c.text || c.pattern != nil && c.pattern.Match(v.Text())
	default:
		e.misfit = c.misfit(v)
		e.fits = e.misfit == ""
	}
}

func (e *evidence) noteVariant(c *comparison, v *value.Value) {
	inner := content(v)
	if !c.isNumber {
		e.labels = remember(e.labels, v.Text())
		e.fits = v.Text() == c.text || c.pattern != nil && c.pattern.Match(v.Text())
	}
	if inner != nil && (c.isNumber || inner.Text() != "") {
		e.note(c, inner)
	} else if c.isNumber {
		e.misfit = "held no number; compare it with a name that a listing shows"
	}
}

// misfit says why c has the same outcome, or none, for all values of v's type. It returns "" if that is not so.
func (c *comparison) misfit(v *value.Value) string {
	equality := c.op == "==" || c.op == "=" || c.op == "!="
	switch kind := v.Kind(); {
	case isInterface(v):
		return "is an interface; compare it with nil"
	case kind == value.KindStruct:
		return "is a struct; compare one of its members, as in NAME.MEMBER"
	case kind == value.KindList:
		return "is a list; compare one of its items, as in NAME[0]"
	case kind == value.KindString:
		if c.isNumber && c.text != "NULL" {
			return "is a string; compare it with text in quotes"
		}
	case kind == value.KindChar && !c.isNumber:
		if c.pattern == nil && equality && len(c.text) != 1 {
			return "is one character; compare it with one, or with a number"
		}
	case kind == value.KindBool && (!c.isNumber || equality && c.float != 0 && c.float != 1):
		return "is a boolean; compare it with true or false"
	case kind == value.KindPointer && !c.isNumber:
		return "is an address; compare it with a number or NULL"
	case !c.isNumber:
		return "is a number that has no name here; compare it with a number"
	case kind != value.KindFloat && equality && c.float != math.Trunc(c.float):
		return "is a whole number; compare it with one"
	case (kind == value.KindUint || kind == value.KindPointer) && (c.float < 0 || c.float == 0 && (c.op == "<" || c.op == ">=")):
		return "is unsigned, so it is never below 0; compare it with the number that a listing shows"
	}
	return ""
}

// doubts returns a sentence for each comparison that seems to be a mistake.
func (w *Where) doubts() (list []string) {
	for i := range w.found {
		if doubt := w.found[i].doubt(&w.comparisons[i]); doubt != "" {
			list = remember(list, doubt)
		}
	}
	return list
}

func (e *evidence) doubt(c *comparison) string {
	name := strings.Join(c.path, ".")
	switch {
	case e.fits || !e.tested:
		return ""
	case !e.present:
		return fmt.Sprintf("no value named %q was seen%s", name, alternatives(name, e.others, "there are"))
	case len(e.labels) > 0:
		return fmt.Sprintf("%q was never %q%s", name, c.text, alternatives(c.text, e.labels, "it was"))
	case e.misfit != "":
		return fmt.Sprintf("%q %s", name, strings.ReplaceAll(e.misfit, "NAME", name))
	}
	return fmt.Sprintf("%q was never captured or could not be read", name)
}

// alternatives returns the end of a message with the names near a mistyped one, or else the first few.
func alternatives(typed string, have []string, lead string) string {
	if near := names.Suggest(typed, slices.Values(have)); near != "" || len(have) == 0 {
		return near
	}
	if len(have) > maxListed {
		have = append(have[:maxListed:maxListed], "…")
	}
	return "; " + lead + " " + strings.Join(have, ", ")
}
