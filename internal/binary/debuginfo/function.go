package debuginfo

import (
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// FunctionAt returns the out-of-line function around pc, or nil.
func (in *Info) FunctionAt(pc addr.Virt) *Function {
	b := in.unitAt(pc).bodyAt(pc)
	if b == nil {
		return nil
	}
	return b.scopes[0].describe()
}

// InnermostAt is like FunctionAt, but returns the innermost inlined copy if there is one.
func (in *Info) InnermostAt(pc addr.Virt) *Function { return in.unitAt(pc).instanceAt(pc).describe() }

// describe returns the Function of a function or an inlined copy, the same pointer each time. It
// returns nil if s is nil.
func (s *scope) describe() *Function {
	if s == nil {
		return nil
	}
	s.functionOnce.Do(func() { s.function = s.readFunction() })
	return s.function
}

func (s *scope) readFunction() *Function {
	d, declared := s.entry, origin(s.entry)
	lang := languageOf(declared.Unit(), s.body.language)
	result := mergedAttr(d, dwarf.AttrType)
	f := &Function{
		Name:        qualifiedName(d, lang),
		LinkageName: linkageName(d),
		Language:    lang,
		Producer:    d.Unit().Attr(dwarf.AttrProducer).Text(),
		DeclFile:    s.where().declFile,
		DeclLine:    s.where().declLine,
		Entry:       s.start,
		Inlined:     s.inlined(),
		Prototyped:  lang != LangC || mergedAttr(d, dwarf.AttrPrototyped).Flag(),
		Method:      isClass(declaration(d).Parent()),
		HasOrigin:   d.Attr(dwarf.AttrAbstractOrigin).OK(),
		Convention:  CCNormal,
		Params:      s.params(lang),
		Result:      s.body.unit.info.typeOf(result, lang),
		scope:       s,
	}
	if cc, ok := mergedAttr(d, dwarf.AttrCalling).Const(); ok {
		f.Convention = int(cc)
	}
	f.Variadic = f.Prototyped && slices.ContainsFunc([]dw.DIE{declared, declaration(d)}, func(d dw.DIE) bool {
		return len(childrenTagged(d, dwarf.TagUnspecifiedParameters)) > 0
	})
	hasTypes := result.OK() || len(f.Params) > 0 || declared.Unit().HasTypes()
	f.Described = hasTypes && lang != LangAssembly && f.Name != "" && !f.lacksParams(declaration(d))
	return f
}

func isClass(d dw.DIE) bool { return kindOfTag[d.Tag()] == Struct || kindOfTag[d.Tag()] == Union }

// lacksParams reports whether the declaration in a class has parameters that the definition does not list.
func (f *Function) lacksParams(declared dw.DIE) bool {
	missing := 0
	for _, d := range childrenTagged(declared, dwarf.TagFormalParameter) {
		if !d.Attr(dwarf.AttrArtificial).Flag() {
			missing++
		}
	}
	for _, p := range f.Params {
		if !p.Artificial {
			missing--
		}
	}
	return missing > 0
}

// params returns the parameters in the order of the abstract origin, since an
// instance lists them in any order and may leave some out.
func (s *scope) params(lang Language) []*Variable {
	declared := childrenTagged(origin(s.entry), dwarf.TagFormalParameter)
	position := make(map[dw.DIE]int, len(declared))
	for i, d := range declared {
		position[origin(d)] = i
	}
	own := childrenTagged(s.entry, dwarf.TagFormalParameter, dwarf.TagVariable)
	placed := make([]dw.DIE, len(declared))
	var unplaced []dw.DIE
	for _, d := range own {
		if i, ok := position[origin(d)]; !ok {
			unplaced = append(unplaced, d)
		} else if !placed[i].OK() || hasValue(d) {
			placed[i] = d
		}
	}
	notParam := func(d dw.DIE) bool { return d.Tag() != dwarf.TagFormalParameter }
	unplaced = slices.DeleteFunc(unplaced, notParam)
	if lang == LangGo && !s.inlined() && !slices.Contains(placed, dw.DIE{}) {
		// Go's origins lack blank parameters and unnamed results; its instances have all, in order.
		placed, unplaced = slices.DeleteFunc(own, notParam), nil
	}

	var params []*Variable
	for i, d := range slices.Concat(placed, unplaced) {
		absent := !d.OK()
		if absent {
			d = declared[i]
		}
		v := s.variable(d)
		v.Param, v.Absent = true, absent
		v.Result = lang == LangGo && mergedAttr(d, dwarf.AttrVarParam).Flag()
		params = append(params, v)
	}
	return params
}

func hasValue(d dw.DIE) bool {
	return d.Attr(dwarf.AttrLocation).OK() || d.Attr(dwarf.AttrConstValue).OK()
}

// PrologueEnd returns the first address after the prologue, where even an unoptimised function has
// stored its parameters. An inlined copy has no prologue.
func (f *Function) PrologueEnd() (addr.Virt, bool) {
	if f.Inlined {
		return f.Entry, true
	}
	// clang, rustc and Go mark the row. gcc starts a second row there, even on the same line.
	var statements []addr.Virt
	for _, row := range f.scope.body.unit.rowsIn(addr.Range{Start: f.Entry, End: f.scope.ranges[0].End}) {
		if row.PrologueEnd {
			return row.Addr, true
		}
		if row.Stmt && len(statements) < 2 {
			statements = append(statements, row.Addr)
		}
	}
	if len(statements) < 2 {
		return 0, false
	}
	return statements[1], true
}

// Optimized reports whether DWARF shows the function to be optimised. A false result does not prove
// that the function is unoptimised.
func (f *Function) Optimized() bool {
	d := f.scope.body.entry
	level, stated := "", false
	for word := range strings.FieldsSeq(f.Producer) {
		if l, ok := strings.CutPrefix(word, "-O"); ok {
			level, stated = l, true
		}
	}
	switch {
	case stated:
		return level != "0"
	case f.Language == LangGo:
		return !strings.Contains(f.Producer, " -N")
	case strings.Contains(f.Producer, "clang") && (d.Attr(dwarf.AttrCallAllCalls).Flag() || d.Attr(attrGNUAllCallSites).Flag()):
		return true // LLVM describes calls only when it optimises
	}
	return d.Unit().HasLocationLists()
}
