package types

import (
	"reflect"
	"unsafe"
)

func (c cloneCompiler) slice(t reflect.Type, path string) (deepCopier, error) {
	size, recursive, duplicate := t.Elem().Size(), isRecursive(t), sliceCopier(t)
	elem, err := c.compile(t.Elem(), path+"[]")
	return func(p unsafe.Pointer, seen copies) {
		s := (*sliceHeader)(p)
		if s.data == nil {
			return
		}
		s.cap = s.len
		ref := reference{t, s.data, s.len}
		if recursive && seen[ref] != nil {
			s.data = seen[ref]
			return
		}
		s.data = duplicate(s)
		if recursive {
			seen[ref] = s.data
		}
		elem.each(s.data, s.len, size, seen)
	}, err
}

// sliceCopier returns a function that copies the elements of a slice of type t
// in bulk, and returns the address of the first.
func sliceCopier(t reflect.Type) func(*sliceHeader) unsafe.Pointer {
	switch size := int(t.Elem().Size()); {
	case isPointerFree(t.Elem()):
		return func(s *sliceHeader) unsafe.Pointer {
			src := unsafe.Slice((*byte)(s.data), s.len*size)
			dst := make([]byte, (len(src)+7)&^7) // Whole words are word-aligned.
			copy(dst, src)
			return unsafe.Pointer(unsafe.SliceData(dst))
		}
	case t.Elem().Kind() == reflect.String:
		return func(s *sliceHeader) unsafe.Pointer {
			dst := make([]string, s.len)
			copy(dst, unsafe.Slice((*string)(s.data), s.len))
			return unsafe.Pointer(unsafe.SliceData(dst))
		}
	}
	return func(s *sliceHeader) unsafe.Pointer {
		dst := reflect.MakeSlice(t, s.len, s.len)
		reflect.Copy(dst, reflect.NewAt(t, unsafe.Pointer(s)).Elem())
		return dst.UnsafePointer()
	}
}
