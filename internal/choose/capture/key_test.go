package capture

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
)

// A field that a key leaves out would let two functions share a layout that is wrong for one of them.
func TestKeysCoverEveryField(t *testing.T) {
	var v variable
	checkKey(t, reflect.ValueOf(&v).Elem(), "variable", func() []byte { return v.appendKey(nil) })
	var a fetch.Arg
	checkKey(t, reflect.ValueOf(&a).Elem(), "Arg", func() []byte { return a.AppendKey(nil) }, "Arg.Text") // it does not change what is read
}

// checkKey changes each part of the zero value v in turn, and expects another key each time.
func checkKey(t *testing.T, v reflect.Value, path string, key func() []byte, except ...string) {
	const maxPath = 60 // ends the recursion of expr.untrusted
	if len(path) > maxPath || slices.Contains(except, path) {
		return
	}
	v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem() // so that an unexported field can be set
	defer v.SetZero()
	before := key()
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			checkKey(t, v.Field(i), path+"."+v.Type().Field(i).Name, key, except...)
		}
		return
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		checkKey(t, v.Index(0), path+"[0]", key, except...)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString("x")
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
	if bytes.Equal(key(), before) {
		t.Errorf("the key leaves out %s", path)
	}
}
