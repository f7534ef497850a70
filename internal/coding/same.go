package coding

import (
	"reflect"

	"github.com/millrace-streams/millrace/internal/types"
)

// Same takes codecs of one type to be the same, unless they are plain values that
// differ: what a pointer or function leads to cannot be compared. Codecs that compute
// their values from another type, given by a method Source, must also agree on that.
func Same(a, b types.Codec) bool {
	x, y := original(a), original(b)
	if reflect.TypeOf(x) != reflect.TypeOf(y) {
		return false
	}
	type computing interface{ Source() reflect.Type }
	if c, ok := a.(computing); ok {
		return c.Source() == b.(computing).Source()
	}
	return x == nil || !plain(reflect.TypeOf(x)) || x == y
}

func original(c types.Codec) any {
	if a, ok := c.(*adapter); ok {
		return a.typed
	}
	return c
}

func plain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if !plain(field.Type) {
				return false
			}
		}
		return true
	case reflect.Array:
		return plain(t.Elem())
	case reflect.Pointer, reflect.Interface, reflect.Chan, reflect.UnsafePointer:
		return false
	default:
		return t.Comparable()
	}
}
