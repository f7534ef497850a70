package types

import (
	"reflect"
	"slices"
	"unsafe"
)

func (c cloneCompiler) slice(t reflect.Type, path string) (deepCopier, error) {
	size := t.Elem().Size()
	elem, err := c.compile(t.Elem(), path+"[]")
	return byReference(t, sliceCopier(t), func(p, fresh Ptr, seen copies) { elem.each(fresh, (*sliceHeader)(p).len, size, seen) }), err
}

// sliceCopier returns a function that copies the elements of a slice of type t
// in bulk, and returns the address of the first.
func sliceCopier(t reflect.Type) func(slice Ptr) Ptr {
	switch size := int(t.Elem().Size()); {
	case isPointerFree(t.Elem()):
		return func(p Ptr) Ptr {
			s := (*sliceHeader)(p)
			dst := make([]byte, (s.len*size+7)&^7) // Whole words are word-aligned.
			copy(dst, unsafe.Slice((*byte)(s.data), s.len*size))
			return Ptr(unsafe.SliceData(dst))
		}
	case t.Elem().Kind() == reflect.String:
		return func(p Ptr) Ptr { return Ptr(unsafe.SliceData(slices.Clone(*(*[]string)(p)))) }
	}
	return func(p Ptr) Ptr {
		src := reflect.NewAt(t, p).Elem()
		dst := reflect.MakeSlice(t, src.Len(), src.Len())
		reflect.Copy(dst, src)
		return dst.UnsafePointer()
	}
}
