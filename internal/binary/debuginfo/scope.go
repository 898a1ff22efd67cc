package debuginfo

import (
	"debug/dwarf"
	"slices"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
	"github.com/gouprobe/gouprobe/internal/binary/objfile/spans"
)

// body is the code of an out-of-line function.
type body struct {
	unit  *unit
	entry dw.DIE

	once     sync.Once
	language Language
	scopes   []*scope // each before those inside it; the first is the function's own
}

// scope is a function, an inlined copy of one, or a lexical block.
type scope struct {
	body   *body
	entry  dw.DIE
	parent *scope
	depth  int
	ranges []addr.Range
	start  addr.Virt // where it is entered; 0 if it has no code

	sourceOnce   sync.Once
	sourceInfo   sourceInfo
	functionOnce sync.Once
	function     *Function
}

// sourceInfo caches a function's name and source positions, which stacks and line searches ask for
// repeatedly.
type sourceInfo struct {
	name               string // as in Frame
	declFile, callFile string
	declLine, callLine int
}

func (u *unit) indexFunctions() *spans.Map[*body] {
	index := new(spans.Map[*body])
	for _, d := range u.raw.Full().Functions() {
		index.Add(&body{unit: u, entry: d}, d.Ranges()...)
	}
	index.Sort()
	return index
}

// bodyAt returns the function around pc with its scopes read, or nil.
func (u *unit) bodyAt(pc addr.Virt) *body {
	if u == nil {
		return nil
	}
	b := u.functions().Find(pc)
	if b != nil {
		b.once.Do(func() {
			// After link-time optimisation only the origin's unit knows the language.
			b.language = languageOf(origin(b.entry).Unit(), languageOf(b.entry.Unit(), LangOther))
			b.addScope(&scope{entry: b.entry})
		})
	}
	return b
}

// bodyAround returns the function that d is or lies in, or nil if the linker did not keep this copy of it.
func (u *unit) bodyAround(d dw.DIE) *body {
	for d.OK() && d.Tag() != dwarf.TagSubprogram {
		d = d.Parent()
	}
	ranges := d.Ranges()
	if len(ranges) == 0 || u.info.unitAt(ranges[0].Start) != u {
		return nil
	}
	if b := u.bodyAt(ranges[0].Start); b != nil && b.entry == d {
		return b
	}
	return nil
}

func (b *body) addScope(s *scope) {
	s.body, s.ranges = b, s.entry.Ranges()
	if s.parent == nil && len(s.ranges) > 1 {
		// gcc lists the part with the entry first, but LLVM lists the parts in any order.
		if i := slices.IndexFunc(s.ranges, func(r addr.Range) bool { return b.unit.info.isEntry(r.Start) }); i > 0 {
			s.ranges[0], s.ranges[i] = s.ranges[i], s.ranges[0]
		}
	}
	s.start = s.findStart()
	b.scopes = append(b.scopes, s)
	for child := range s.entry.Children() {
		switch child.Tag() {
		case dwarf.TagLexDwarfBlock, dwarf.TagInlinedSubroutine, dwarf.TagTryDwarfBlock, dwarf.TagCatchDwarfBlock:
			b.addScope(&scope{entry: child, parent: s, depth: s.depth + 1})
		}
	}
}

func (s *scope) contains(pc addr.Virt) bool {
	return slices.ContainsFunc(s.ranges, func(r addr.Range) bool { return r.Contains(pc) })
}

func (s *scope) inlined() bool { return s.entry.Tag() == dwarf.TagInlinedSubroutine }

// instance returns the function or inlined copy that s is, or is a block of. It returns nil if s is nil.
func (s *scope) instance() *scope {
	for s != nil && s.parent != nil && !s.inlined() {
		s = s.parent
	}
	return s
}

// caller returns the instance that s was inlined into, or nil.
func (s *scope) caller() *scope { return s.parent.instance() }

// innermost returns the deepest scope around pc among those of s, or else s. With
// own set, it stays out of inlined copies.
func (s *scope) innermost(pc addr.Virt, own bool) *scope {
	best := s
	// Compilers do not always keep a scope's ranges within its parent's, so try each.
	for _, inner := range s.body.scopes[slices.Index(s.body.scopes, s)+1:] {
		if inner.depth <= s.depth {
			break
		}
		if inner.depth > best.depth && inner.contains(pc) && (!own || inner.instance() == s) {
			best = inner
		}
	}
	return best
}

// instanceAt returns the innermost function or inlined copy around pc, or nil.
func (u *unit) instanceAt(pc addr.Virt) *scope {
	b := u.bodyAt(pc)
	if b == nil {
		return nil
	}
	return b.scopes[0].innermost(pc, false).instance()
}

func (s *scope) findStart() addr.Virt {
	var first addr.Virt
	if len(s.ranges) > 0 {
		first = s.ranges[0].Start // a function's cold part may lie lower
	}
	v := s.entry.Attr(dwarf.AttrEntrypc)
	if a, ok := v.Addr(); ok && !dw.Discarded(a) {
		return addr.Virt(a)
	}
	if first == 0 {
		return 0
	}
	return first + addr.Virt(v.Int())
}

func (s *scope) where() *sourceInfo {
	s.sourceOnce.Do(func() {
		w := &s.sourceInfo
		if w.name = linkageName(s.entry); w.name == "" {
			w.name = qualifiedName(s.entry, s.body.language)
		}
		w.declFile, w.declLine = declaredAt(s.entry)
		w.callFile, w.callLine = fileOf(s.entry.Attr(dwarf.AttrCallFile)), int(s.entry.Attr(dwarf.AttrCallLine).Int())
	})
	return &s.sourceInfo
}

// Frames returns the frames of the instruction at pc, innermost first, or nil if DWARF does not
// cover it. Code that has lines but no function, such as assembly, gives a frame without a name.
func (in *Info) Frames(pc addr.Virt) []Frame {
	u := in.unitAt(pc)
	if u == nil {
		return nil
	}
	var frame Frame
	if row, ok := u.raw.Lines().RowAt(pc); ok {
		frame.File, frame.Line = u.raw.Lines().File(int64(row.File)), int(row.Line)
	}
	var frames []Frame
	for s := u.instanceAt(pc); s != nil; s = s.caller() {
		w := s.where()
		frame.Name, frame.Inlined = w.name, s.inlined()
		frames = append(frames, frame)
		frame = Frame{File: w.callFile, Line: w.callLine}
	}
	if frames == nil && frame.File != "" {
		return []Frame{frame}
	}
	return frames
}

// Scope returns the function's parameters and local variables that are visible at pc, even if pc is
// in code inlined into it. The innermost come first, so of several variables with one name, the
// first hides the others.
func (f *Function) Scope(pc addr.Virt) []*Variable {
	if f == nil {
		return nil
	}
	var visible []*Variable
	for s := f.scope.innermost(pc, true); s != f.scope.parent; s = s.parent {
		visible = append(visible, s.locals()...)
	}
	// A local of the outermost block can have a parameter's name only in Rust and Go, where it hides it.
	return append(visible, f.Params...)
}

// locals returns the variables that a scope declares.
func (s *scope) locals() []*Variable {
	var locals []*Variable
	listed := map[dw.DIE]bool{}
	add := func(d dw.DIE, absent bool) {
		declared := origin(d)
		if listed[declared] || declared.Tag() != dwarf.TagVariable || declared.Attr(dwarf.AttrDeclaration).Flag() {
			return
		}
		listed[declared] = true
		if v := s.variable(d); v.Name != "" {
			// A static variable is described once, in the origin.
			v.Absent = absent && !hasValue(d)
			locals = append(locals, v)
		}
	}
	for _, d := range childrenTagged(s.entry, dwarf.TagVariable) {
		add(d, false)
	}
	for _, d := range childrenTagged(origin(s.entry), dwarf.TagVariable) {
		add(d, true)
	}
	return locals
}

func (s *scope) variable(d dw.DIE) *Variable {
	v := s.body.unit.info.variable(d, s.body.language)
	v.scope = s
	return v
}

func (in *Info) variable(d dw.DIE, lang Language) *Variable {
	v := &Variable{
		Name:       nameOf(d),
		Type:       unknownType,
		Artificial: mergedAttr(d, dwarf.AttrArtificial).Flag(),
		entry:      d,
	}
	if t := mergedAttr(d, dwarf.AttrType); t.OK() {
		v.Type = in.typeOf(t, lang)
	}
	return v
}
