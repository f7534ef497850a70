package typeinfo

import (
	"fmt"
	"reflect"
)

// Keys is an [Order] for a type that is known only when the program runs.
type Keys struct {
	Type   reflect.Type
	leaves []leaf
}

// KeysOf returns the Keys of t, or says why t cannot be a key.
func KeysOf(t reflect.Type) (Keys, error) {
	leaves, err := appendLeaves(nil, t, 0, "")
	if err != nil {
		return Keys{}, fmt.Errorf("type %v cannot be a key: %w", t, err)
	}
	return Keys{t, leaves}, nil
}

// Encode returns the encoding of a key, which is never nil.
func (o Keys) Encode(key any) ([]byte, error) {
	k, dst := reflect.New(o.Type), make([]byte, 0, 24)
	k.Elem().Set(reflect.ValueOf(key))
	for i := range o.leaves {
		l := &o.leaves[i]
		if (l.kind == leafTime || l.kind == leafFloat) && !l.normalize(k.UnsafePointer()) {
			return nil, fmt.Errorf("key of type %v: %s is %w", o.Type, place(l.path), errNaN)
		}
		dst = l.append(dst, k.UnsafePointer())
	}
	return dst, nil
}

// Decode decodes the key at the start of src.
func (o Keys) Decode(src []byte) (key any, rest []byte, err error) {
	k, rest, err := o.decode(src)
	if err != nil {
		return nil, nil, fmt.Errorf("the key is not a %v: %w", o.Type, err)
	}
	return k.Interface(), rest, nil
}

func (o Keys) decode(src []byte) (_ reflect.Value, rest []byte, err error) {
	k := reflect.New(o.Type)
	for i := 0; i < len(o.leaves) && err == nil; i++ {
		src, err = o.leaves[i].decode(src, k.UnsafePointer())
	}
	return k.Elem(), src, err
}

// KeyDecoder is [Keys.Decode] for a type that was made from a saved layout, which
// its errors do not name.
func KeyDecoder(t reflect.Type) (func(src []byte) (k reflect.Value, rest []byte, err error), error) {
	leaves, err := appendLeaves(nil, t, 0, "")
	return Keys{t, leaves}.decode, err
}

// ClonerOf is [Cloner] for a type that is known only when the program runs. The
// values of a type that cannot be copied are shared.
func ClonerOf(t reflect.Type) func(any) any {
	c := cloneCompiler{recursive: map[reflect.Type]*deepCopier{}}
	detach, err := c.compile(t, "")
	if err != nil || detach == nil {
		return func(v any) any { return v }
	}
	return func(v any) any {
		if v == nil {
			return nil
		}
		var seen copies
		if len(c.recursive) > 0 {
			seen = copies{}
		}
		clone := reflect.New(t)
		clone.Elem().Set(reflect.ValueOf(v))
		detach(clone.UnsafePointer(), seen)
		return clone.Elem().Interface()
	}
}
