package types

import (
	"reflect"
	"unsafe"
)

// A Column is values of one [Type] that lie Stride bytes apart. That may be more than
// their size, so a field of a slice of structs is a Column with no copying. Its owner
// knows its length.
type Column struct {
	Base   Ptr
	Stride uintptr
}

// A Selection is some indexes of a [Column], in rising order.
type Selection []int32

// ColumnOf returns the Column of a slice's elements.
func ColumnOf[T any](s []T) Column {
	return Column{Ptr(unsafe.SliceData(s)), unsafe.Sizeof(s[0])}
}

// At returns value i.
func (c Column) At(i int32) Ptr { return unsafe.Add(c.Base, uintptr(i)*c.Stride) }

// From returns the Column that starts with value i, which must exist.
func (c Column) From(i int32) Column { return Column{c.At(i), c.Stride} }

// FieldOf returns the Column of field i in a Column of structs that is not empty.
func (t *Type) FieldOf(c Column, i int) Column { return c.Offset(t.offsets[i]) }

// Offset is [Type.FieldOf] for the field at an offset.
func (c Column) Offset(bytes uintptr) Column { return Column{unsafe.Add(c.Base, bytes), c.Stride} }

// Zeros returns a Column of any length whose values are all [Type.Zero].
func (t *Type) Zeros() Column { return Column{Base: t.zero} }

// NewColumn returns n zero values.
func (t *Type) NewColumn(n int) Column {
	return Column{reflect.MakeSlice(reflect.SliceOf(t.Go), n, n).UnsafePointer(), t.Size}
}

// Grow returns a Column of so many values, of which the first n are those of c, a
// result of [Type.NewColumn].
func (t *Type) Grow(c Column, n, size int) Column {
	grown := t.NewColumn(size)
	PreferHugePages(grown.Base, uintptr(size)*t.Size)
	if n > 0 {
		reflect.Copy(reflect.SliceAt(t.Go, grown.Base, n), reflect.SliceAt(t.Go, c.Base, n))
	}
	return grown
}

// Gather copies the selected values of src to the start of dst.
func (t *Type) Gather(dst, src Column, rows Selection) {
	t.gather(dst, src, rows)
}

// Release lets go of what the values [from, to) of a result of [Type.NewColumn] point
// to. It leaves a flat Type's values as they are.
func (t *Type) Release(c Column, from, to int32) {
	if !t.Flat && from < to {
		t.release(c, from, to)
	}
}

func (t *Type) release(c Column, from, to int32) {
	const few = 16 // For more, clearing in bulk is worth reflection's overhead.
	if to-from > few {
		reflect.SliceAt(t.Go, c.At(from), int(to-from)).Clear()
		return
	}
	for i := from; i < to; i++ {
		t.copy(c.At(i), t.zero)
	}
}

// Elements returns those of a slice of t, and how many there are.
func (t *Type) Elements(slice Ptr) (Column, int) {
	s := (*sliceHeader)(slice)
	return Column{s.data, t.Size}, s.len
}
