package profile

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/digits"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// flame is a box of a flame graph: a function under one chain of callers.
type flame struct {
	name        string // escaped
	self, total uint64
	children    map[string]*flame
}

// flames reads all events, and returns the root of their graph and the weight that it has.
func flames(events *stream.Stream, weight string) (*flame, string, error) {
	s, err := summarize(events, false)
	if err != nil {
		return nil, "", err
	}
	weight = cmp.Or(weight, s.defaultMeasure())
	root := &flame{name: "all"}
	byNode := map[*node]*flame{&s.root: root}
	var flameOf func(*node) *flame
	flameOf = func(n *node) *flame {
		if byNode[n] == nil {
			f := flameOf(n.parent)
			for _, frame := range slices.Backward(n.location.frames) {
				f = f.child(names.Escape(frame.Func))
			}
			byNode[n] = f
		}
		return byNode[n]
	}
	for _, sample := range s.samples {
		if w := sample.measure(weight); w > 0 {
			flameOf(sample.node).self += w
		}
	}
	if root.sum() == 0 && len(s.samples) > 0 {
		events.Warn("no stack has any " + weight + "; try --weight " + s.defaultMeasure())
	}
	return root, weight, nil
}

func (f *flame) child(name string) *flame {
	if f.children == nil {
		f.children = map[string]*flame{}
	}
	if f.children[name] == nil {
		f.children[name] = &flame{name: name}
	}
	return f.children[name]
}

func (f *flame) sum() uint64 {
	f.total = f.self
	for _, c := range f.children {
		f.total += c.sum()
	}
	return f.total
}

// walk visits f and all above it, callers first and in the order of names.
func (f *flame) walk(depth int, visit func(f *flame, depth int)) {
	visit(f, depth)
	for _, name := range slices.Sorted(maps.Keys(f.children)) {
		f.children[name].walk(depth+1, visit)
	}
}

// Folded writes a line for each stack: its functions, outermost first, and its weight, which is one
// of [Weights] or "" for the first of them that the recording has.
func Folded(w io.Writer, events *stream.Stream, weight string) error {
	root, _, err := flames(events, weight)
	if err != nil {
		return err
	}
	out := output.NewBuffer(w)
	var line []byte
	ends := []int{0} // of the line, at each depth
	root.walk(0, func(f *flame, depth int) {
		if depth == 0 {
			return
		}
		// The format has no way to quote its separator.
		line = append(append(line[:ends[depth-1]], strings.ReplaceAll(f.name, ";", `\x3b`)...), ';')
		ends = append(ends[:depth], len(line))
		if f.self > 0 {
			out.B = append(append(out.B, line[:len(line)-1]...), ' ')
			out.B = append(digits.AppendUint(out.B, f.self), '\n')
			_ = out.Spill() // Close reports it
		}
	})
	return out.Close()
}

var (
	//go:embed flamegraph.html
	flamePage string
	//go:embed flamegraph.js
	flameScript string
)

// flameData is what flamegraph.js reads.
type flameData struct {
	Title  string   `json:"title"`
	Weight string   `json:"weight"`
	Notes  []string `json:"notes"`
	Names  []string `json:"names"`
	// Boxes has three numbers for each box, callers first: its depth, the index of its name, and its total.
	Boxes []uint64 `json:"boxes"`
}

// shorten makes distinct names brief, except those that would then be equal.
func shorten(full []string) {
	shown := names.Distinct(full, names.Brief)
	for i, name := range full {
		full[i] = shown[name]
	}
}

// title names the first command, and says how many recordings there are.
func title(events *stream.Stream) (text string) {
	commands := events.Commands()
	if len(commands) > 0 {
		text = names.Escape(commands[0])
	}
	if len(commands) > 1 {
		text += " and other commands"
	}
	if events.Several() {
		text = strings.TrimSpace(fmt.Sprintf("%s (%d recordings)", text, len(events.Recordings())))
	}
	return text
}

// FlameGraph writes a page that needs no other file. The weight is as for [Folded].
func FlameGraph(w io.Writer, events *stream.Stream, weight string, fullNames bool) error {
	root, weight, err := flames(events, weight)
	if err != nil {
		return err
	}
	data := flameData{Title: title(events), Weight: weight, Notes: events.Gaps()}
	index := map[string]int{}
	root.walk(0, func(f *flame, depth int) {
		if _, ok := index[f.name]; !ok {
			index[f.name], data.Names = len(data.Names), append(data.Names, f.name)
		}
		data.Boxes = append(data.Boxes, uint64(depth), uint64(index[f.name]), f.total)
	})
	if !fullNames {
		shorten(data.Names)
	}
	text, err := json.Marshal(data) // escapes < and >, so no name can end the element that holds it
	if err != nil {
		return err
	}
	hash := sha256.Sum256([]byte(flameScript))
	_, err = strings.NewReplacer(
		"{{hash}}", base64.StdEncoding.EncodeToString(hash[:]), "{{data}}", string(text), "{{script}}", flameScript,
	).WriteString(w, flamePage)
	return err
}
