package stream

import (
	"strconv"

	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// find returns the value that c's path names, or nil.
func (c *comparison) find(values []value.Value) *value.Value {
	first, rest := c.path[0], c.path[1:]
	if first != resultName {
		return descend(member(values, first), rest)
	}
	values, outputs := value.SplitOutputs(values)
	if len(rest) > 0 && len(outputs) > 0 {
		if v := member(outputs, value.OutputPrefix+rest[0]); v != nil {
			return descend(v, rest[1:])
		}
	}
	// A single result is called "ret", whatever its name. Several results are members of "ret".
	var v *value.Value
	switch {
	case len(values) == 1 && (len(rest) == 0 || rest[0] != values[0].Name):
		v = descend(&values[0], rest)
	case len(rest) > 0:
		v = descend(member(values, rest[0]), rest[1:])
	}
	if last := len(values) - 1; v == nil && last >= 0 && len(rest) > 0 && rest[0] == "err" && value.IsGoError(&values[last]) {
		return descend(&values[last], rest[1:])
	}
	return v
}

func descend(v *value.Value, path []string) *value.Value {
	for i := 0; i < len(path) && v != nil; i++ {
		v = part(v, path[i])
	}
	return v
}

// part returns a member or an item of v. An index counts the items that listings show, and a name
// may be one of either form. A pointer that was followed, and a variant with one content, have the parts of that.
func part(v *value.Value, name string) *value.Value {
	pretty := value.PrettyOf(v)
	if pretty != nil && isIndex(name) && pretty.Kind() == value.KindList {
		return part(pretty, name)
	}
	if found := member(v.Fields(), name); found != nil {
		return found
	}
	if pretty != nil {
		return part(pretty, name)
	}
	if inner := content(v); inner != nil {
		return part(inner, name)
	}
	return nil
}

// content returns the target of a pointer, or the only value of a variant, or nil.
func content(v *value.Value) *value.Value {
	if fields := v.Fields(); len(fields) == 1 && fields[0].Name == "" && v.Kind() != value.KindList {
		return &fields[0]
	}
	return nil
}

func isIndex(name string) bool { return name[0] >= '0' && name[0] <= '9' }

func member(values []value.Value, name string) *value.Value {
	if isIndex(name) {
		if i, err := strconv.Atoi(name); err == nil && i < len(values) {
			return &values[i]
		}
	}
	for i := range values {
		if values[i].Name == name {
			return &values[i]
		}
	}
	return nil
}
