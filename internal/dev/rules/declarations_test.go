package rules_test

import (
	"fmt"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// api holds the exported declarations of each public package as Go source, by its path in the module.
// An internal type that a user can reach is declared in the package that has an alias into its own.
type api map[string]string

func loadAPI(t *testing.T, checkout string) api {
	all, err := packages.Load(&packages.Config{Dir: checkout, Mode: packages.NeedName | packages.NeedTypes}, "./...")
	check(t, err)
	public := slices.DeleteFunc(all, func(p *packages.Package) bool { return p.Name == "main" || isInternal(p.PkgPath) })
	homes := map[string]*types.Package{}
	for _, p := range public {
		if len(p.Errors) > 0 {
			t.Fatal(p.Errors)
		}
		for _, name := range p.Types.Scope().Names() {
			if o, ok := p.Types.Scope().Lookup(name).(*types.TypeName); ok && o.Exported() && o.IsAlias() {
				homes[types.Unalias(o.Type()).(*types.Named).Obj().Pkg().Path()] = p.Types
			}
		}
	}
	a := api{}
	for _, p := range public {
		d := &declarer{t: t, home: p.Types, homes: homes, imports: map[string]bool{}, texts: map[string]string{}}
		a[strings.TrimPrefix(p.PkgPath, module+"/")] = d.source()
	}
	return a
}

func isInternal(path string) bool { return strings.Contains(path, "/internal/") }

// declarer writes the declarations of one package.
type declarer struct {
	t       *testing.T
	home    *types.Package
	homes   map[string]*types.Package // of the internal packages
	imports map[string]bool
	texts   map[string]string // by name
}

func (d *declarer) source() string {
	for _, name := range d.home.Scope().Names() {
		if o := d.home.Scope().Lookup(name); o.Exported() {
			d.declare(o)
		}
	}
	text := "package " + d.home.Name() + "\n\n"
	for _, path := range slices.Sorted(maps.Keys(d.imports)) {
		text += fmt.Sprintf("import %q\n", path)
	}
	for _, name := range slices.Sorted(maps.Keys(d.texts)) {
		text += "\n" + d.texts[name] + "\n"
	}
	return text
}

func (d *declarer) declare(o types.Object) {
	name := o.Name()
	if _, done := d.texts[name]; done {
		return
	}
	d.texts[name] = ""
	var text string
	switch o := o.(type) {
	case *types.Const:
		kind := d.spell(o.Type()) + " "
		if strings.HasPrefix(kind, "untyped ") {
			kind = ""
		}
		text = fmt.Sprintf("const %s %s= %s", name, kind, o.Val().ExactString())
	case *types.Var:
		text = fmt.Sprintf("var %s %s", name, d.spell(o.Type()))
	case *types.Func:
		text = "func " + name + strings.TrimPrefix(d.spell(o.Type()), "func")
	default:
		text = fmt.Sprintf("type %s %s%s", name, d.structure(o.Type()), d.methods(name, o.Type()))
	}
	d.texts[name] = text
}

func (d *declarer) structure(t types.Type) string {
	s, ok := t.Underlying().(*types.Struct)
	if !ok {
		return d.spell(t.Underlying())
	}
	text := "struct {\n"
	for f := range s.Fields() {
		if f.Exported() && f.Embedded() {
			text += "\t" + d.spell(f.Type()) + "\n"
		} else if f.Exported() {
			text += "\t" + f.Name() + " " + d.spell(f.Type()) + "\n"
		}
	}
	if !types.Comparable(t) {
		text += "\t_ func() // it is not comparable\n"
	}
	return text + "}"
}

func (d *declarer) methods(name string, t types.Type) (text string) {
	ofValue := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if !m.Obj().Exported() {
			continue
		}
		receiver := name
		if ofValue.Lookup(nil, m.Obj().Name()) == nil {
			receiver = "*" + name
		}
		text += fmt.Sprintf("\nfunc (%s) %s%s", receiver, m.Obj().Name(), strings.TrimPrefix(d.spell(m.Type()), "func"))
	}
	return text
}

var (
	qualifiedName = regexp.MustCompile(`<(\S+?)>\.(\w+)`)
	madeUpName    = regexp.MustCompile(`#\w+ `) // the compiler's, for a result that has none
)

// spell returns a type as the home package would write it, and declares the types in it that belong there.
func (d *declarer) spell(t types.Type) string {
	mentioned := map[string]*types.Package{}
	text := types.TypeString(t, func(p *types.Package) string {
		mentioned[p.Path()] = p
		return "<" + p.Path() + ">"
	})
	return qualifiedName.ReplaceAllStringFunc(madeUpName.ReplaceAllString(text, ""), func(match string) string {
		parts := qualifiedName.FindStringSubmatch(match)
		origin, name := mentioned[parts[1]], parts[2]
		home := origin
		if isInternal(origin.Path()) {
			if home = d.homes[origin.Path()]; home == nil {
				d.t.Fatalf("%s exposes %s, for which no package has an alias", d.home.Path(), match)
			}
		}
		if home.Path() == d.home.Path() {
			d.declare(origin.Scope().Lookup(name))
			return name
		}
		d.imports[home.Path()] = true
		return home.Name() + "." + name
	})
}
