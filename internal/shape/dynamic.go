package shape

import "reflect"

// KeyDecoder is [Order.Decode] for a type that is known only at run time.
func KeyDecoder(t reflect.Type) (func(src []byte) (k reflect.Value, rest []byte, err error), error) {
	leaves, err := appendLeaves(nil, t, 0, "")
	return func(src []byte) (_ reflect.Value, _ []byte, err error) {
		k := reflect.New(t)
		for i := 0; i < len(leaves) && err == nil; i++ {
			src, err = leaves[i].decode(src, k.UnsafePointer())
		}
		return k.Elem(), src, err
	}, err
}
