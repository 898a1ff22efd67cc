package capture

import (
	"reflect"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file has the pretty forms of Go's types.

func (nb nodeBuilder) goPrettifier(declared *debuginfo.Type) prettifier {
	is := func(name string) bool {
		return slices.ContainsFunc(aliases(declared), func(t *debuginfo.Type) bool { return t.Name == name })
	}
	switch t := declared.Strip(); {
	case is("time.Duration") && t.Size() == 8:
		return func(nb nodeBuilder, offset int64) value.Node {
			return nb.scalar("", value.FormDuration, nb.storage, 8*offset, 64)
		}
	case t.Name == "runtime.iface", t.Name == "runtime.eface":
		key := goPlanKey{empty: t.Name == "runtime.eface", isError: is("error")}
		return func(nb nodeBuilder, offset int64) value.Node { return nb.goInterface(nb.goTypesOf(t), key, offset) }
	case t.GoKind == reflect.Slice && len(t.Members()) == 3:
		item := t.Members()[0].Type.Strip().Elem()
		// A slice type can be its own item, and no struct is a plain number.
		if !isAggregate(item.Strip()) && nb.isPlainNumber(item) {
			return nil
		}
		return func(nb nodeBuilder, offset int64) value.Node { return nb.list(item, offset, nb.word(offset+8)) }
	}
	return nil
}

// maxUprobeReads bounds the reads of a uprobe behind an interface. Behind a nil error, each costs it a page fault.
const maxUprobeReads = 9

func (nb nodeBuilder) goInterface(types *goTypes, key goPlanKey, offset int64) value.Node {
	n := nb.scalar("", value.FormInterface, nb.storage, 8*offset, 64)
	n.Nodes = []value.Node{nb.word(offset + 8)}
	first, ok1 := nb.storage.word(offset)
	second, ok2 := nb.storage.word(offset + 8)
	if len(types.ByID) == 0 || !ok1 || !ok2 || !known(n) || !known(n.Nodes[0]) {
		return value.Node{}
	}
	key.reads, key.textLen = extents[nb.prettyLevel].goReads[min(nb.lists, 1)], int(nb.textLen())
	if !nb.tellsOutcomes() {
		key.reads = min(key.reads, maxUprobeReads)
	}
	plan := types.plan(key)
	n.Size = plan.index
	addresses := make([]expr, len(plan.reads))
	for i, r := range plan.reads {
		pointer := first
		if r.From != value.GoInterface {
			pointer = addresses[r.From].plus(int64(r.At)).load()
		} else if r.At > 0 {
			pointer = second
		}
		addresses[i] = pointer.plus(int64(r.Skip))
		typ := blockType
		if r.word {
			typ = fetch.Word
		}
		index, ok := nb.add(addresses[i].load().arg(typ))
		if !ok {
			index = -1
		}
		outcome := -1
		if !r.word { // the words that identify a type are never zero, but a block may be all zeros
			outcome = nb.outcome(addresses[i])
		}
		n.Data, n.Around = append(n.Data, index), append(n.Around, outcome)
	}
	return n
}
