package value

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestStoredValuesAreWhole(t *testing.T) {
	values := []Value{
		Unknown("a"), Struct("b", []Value{List("c", []Value{Int("", -1), CutString("", []byte("\xff\x00"))}), Enum("d", 3, "THREE")}),
		{Name: "e", kind: KindFloat, flags: flagExtended, num: 1 << 63, high: 0x3fff},
		{Name: "f", kind: KindStruct, fields: []Value{Hex("tab", 8)}, pretty: new(Variant("", "Some", []Value{Int("", 7)}))},
	}
	if got := FromStored(nil, AppendStored(nil, values)); !reflect.DeepEqual(got, values) {
		t.Errorf("got %+v", got)
	}
	if members := reflect.TypeFor[Value]().NumField(); members != 8 {
		t.Errorf("a Value has %d members; AppendStored must store the new ones", members)
	}
}

func FuzzStored(f *testing.F) {
	f.Add(AppendStored(nil, []Value{Struct("b", []Value{Hex("c", 7), String("d", "text")}), Pointer("p", 8, "main")}))
	f.Fuzz(func(t *testing.T, data []byte) {
		values := FromStored(nil, data)
		for _, v := range values {
			if v.AppendText(nil); !json.Valid(v.AppendJSON(nil)) {
				t.Errorf("%+v is %s", v, v.AppendJSON(nil))
			}
		}
		if again := FromStored(nil, AppendStored(nil, values)); !reflect.DeepEqual(again, values) {
			t.Errorf("%+v became %+v", values, again)
		}
	})
}
