package shape

import (
	"fmt"
	"maps"
	"reflect"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/message"
)

// Cloner returns a function that makes a deep copy of a T, or nil if nothing
// in a T can be changed in place, so that assignment is a copy.
//
// A type, at any depth, with a method Clone that returns that type is copied
// by it, unless it is nil. Unexported fields are copied, nil stays distinct
// from empty, and cycles are kept. A pointer into the middle of another part
// of the value gets a copy of its own.
func Cloner[T any]() (func(T) T, error) {
	t := reflect.TypeFor[T]()
	c := cloneCompiler{recursive: map[reflect.Type]*detacher{}}
	detach, err := c.compile(t, "")
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot copy a value of type %v: %w; set the store's Clone", t, err)
	case detach == nil:
		return nil, nil
	}
	var zero T
	if _, ok := any(zero).(cloner[T]); ok && t.Kind() == reflect.Struct {
		return func(v T) T { return any(v).(cloner[T]).Clone() }, nil
	}
	cyclic := len(c.recursive) > 0
	return func(v T) T {
		var seen copies
		if cyclic {
			seen = copies{}
		}
		detach(unsafe.Pointer(&v), seen)
		return v
	}, nil
}

type cloner[T any] interface{ Clone() T }

// A detacher turns the shallow copy at p into a deep one. It is nil for a type
// that needs nothing done.
type detacher func(p unsafe.Pointer, seen copies)

// copies maps the references of recursive types met so far to their copies.
// Without it a cycle would overflow the stack, which ends the process.
type copies map[reference]unsafe.Pointer

type reference struct {
	typ  reflect.Type
	addr unsafe.Pointer
	len  int
}

type cloneCompiler struct {
	recursive map[reflect.Type]*detacher
}

func (c cloneCompiler) compile(t reflect.Type, path string) (detacher, error) {
	if isShared(t) {
		return nil, nil
	}
	if detach := byMethod(t); detach != nil {
		return detach, nil
	}
	if detach := ofMessage(t); detach != nil {
		return detach, nil
	}
	if !isRecursive(t) {
		return c.byKind(t, path)
	}
	if d, ok := c.recursive[t]; ok {
		return func(p unsafe.Pointer, seen copies) {
			if *d != nil {
				(*d)(p, seen)
			}
		}, nil
	}
	d := new(detacher)
	c.recursive[t] = d
	var err error
	*d, err = c.byKind(t, path)
	return *d, err
}

// byMethod returns a detacher that calls t's Clone method, if it has one.
func byMethod(t reflect.Type) detacher {
	direct := t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface
	receiver := reflect.Zero(t)
	if !direct {
		receiver = reflect.New(t)
	}
	m, ok := receiver.Type().MethodByName("Clone")
	arguments := 1
	if t.Kind() == reflect.Interface {
		arguments = 0
	}
	if !ok || m.Type.NumIn() != arguments || m.Type.NumOut() != 1 || m.Type.Out(0) != t {
		return nil
	}
	nilable := direct || t.Kind() == reflect.Map || t.Kind() == reflect.Slice
	return func(p unsafe.Pointer, _ copies) {
		ptr := reflect.NewAt(t, p)
		switch v := ptr.Elem(); {
		case nilable && v.IsNil():
		case direct:
			v.Set(v.Method(m.Index).Call(nil)[0])
		default:
			v.Set(m.Func.Call([]reflect.Value{ptr})[0])
		}
	}
}

// ofMessage returns a detacher for a pointer to a Protobuf message, or nil.
func ofMessage(t reflect.Type) detacher {
	if message.Clone == nil || t.Kind() != reflect.Pointer || !message.Is(t.Elem()) {
		return nil
	}
	return func(p unsafe.Pointer, _ copies) {
		if v := reflect.NewAt(t, p).Elem(); !v.IsNil() {
			v.Set(reflect.ValueOf(message.Clone(v.Interface())))
		}
	}
}

func (c cloneCompiler) byKind(t reflect.Type, path string) (detacher, error) {
	switch t.Kind() {
	case reflect.Struct:
		return c.structure(t, path)
	case reflect.Array:
		elem, err := c.compile(t.Elem(), path+"[]")
		if elem == nil || err != nil {
			return nil, err
		}
		n, size := t.Len(), t.Elem().Size()
		return func(p unsafe.Pointer, seen copies) { elem.each(p, n, size, seen) }, nil
	case reflect.Pointer:
		return c.pointer(t, path)
	case reflect.Slice:
		return c.slice(t, path)
	case reflect.Map:
		return c.mapping(t, path)
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return nil, fmt.Errorf("%s has the %v type %v, whose contents are unknown", place(path), t.Kind(), t)
	}
	return nil, nil
}

func (d detacher) each(p unsafe.Pointer, n int, size uintptr, seen copies) {
	if d == nil {
		return
	}
	for i := range uintptr(n) {
		d(unsafe.Add(p, i*size), seen)
	}
}

func (c cloneCompiler) structure(t reflect.Type, path string) (detacher, error) {
	type field struct {
		offset uintptr
		detach detacher
	}
	var fields []field
	for f := range t.Fields() {
		if f.Name == "_" {
			continue
		}
		detach, err := c.compile(f.Type, path+"."+f.Name)
		if err != nil {
			return nil, err
		}
		if detach != nil {
			fields = append(fields, field{f.Offset, detach})
		}
	}
	if fields == nil {
		return nil, nil
	}
	return func(p unsafe.Pointer, seen copies) {
		for _, f := range fields {
			f.detach(unsafe.Add(p, f.offset), seen)
		}
	}, nil
}

func (c cloneCompiler) pointer(t reflect.Type, path string) (detacher, error) {
	elemType, recursive := t.Elem(), isRecursive(t)
	elem, err := c.compile(elemType, path)
	return func(p unsafe.Pointer, seen copies) {
		ptr := (*unsafe.Pointer)(p)
		if *ptr == nil {
			return
		}
		ref := reference{typ: t, addr: *ptr}
		if recursive && seen[ref] != nil {
			*ptr = seen[ref]
			return
		}
		fresh := reflect.New(elemType)
		fresh.Elem().Set(reflect.NewAt(elemType, *ptr).Elem())
		*ptr = fresh.UnsafePointer()
		if recursive {
			seen[ref] = *ptr
		}
		if elem != nil {
			elem(*ptr, seen)
		}
	}, err
}

func (c cloneCompiler) slice(t reflect.Type, path string) (detacher, error) {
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

func (c cloneCompiler) mapping(t reflect.Type, path string) (detacher, error) {
	if key, err := c.compile(t.Key(), path+"[key]"); err != nil {
		return nil, err
	} else if key != nil && !isPointerFree(t.Key()) && t.Key().Kind() != reflect.String {
		return nil, fmt.Errorf("%s has keys of type %v, whose copies would be different keys", place(path), t.Key())
	}
	elem, err := c.compile(t.Elem(), path+"[]")
	if err != nil {
		return nil, err
	}
	if bulk := bulkMap(t); bulk != nil && elem == nil {
		return bulk, nil
	}
	recursive := isRecursive(t)
	return func(p unsafe.Pointer, seen copies) {
		ptr := (*unsafe.Pointer)(p)
		if *ptr == nil {
			return
		}
		ref := reference{typ: t, addr: *ptr}
		if recursive && seen[ref] != nil {
			*ptr = seen[ref]
			return
		}
		src := reflect.NewAt(t, p).Elem()
		dst := reflect.MakeMapWithSize(t, src.Len())
		if recursive {
			seen[ref] = dst.UnsafePointer()
		}
		k, v := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for it := src.MapRange(); it.Next(); {
			k.SetIterKey(it)
			v.SetIterValue(it)
			if elem != nil {
				elem(v.Addr().UnsafePointer(), seen)
			}
			dst.SetMapIndex(k, v)
		}
		src.Set(dst)
	}, nil
}

// bulkMap returns a detacher that copies a map's table whole, or nil. Only
// maps.Clone can do that, and it needs a static type, so the common layouts
// are spelled out.
func bulkMap(t reflect.Type) detacher {
	switch t.Key().Kind() {
	case reflect.String:
		return bulkMapOf[string](t.Elem())
	case reflect.Int:
		return bulkMapOf[int](t.Elem())
	case reflect.Int32:
		return bulkMapOf[int32](t.Elem())
	case reflect.Int64, reflect.Uint64:
		return bulkMapOf[int64](t.Elem())
	}
	return nil
}

func bulkMapOf[K comparable](elem reflect.Type) detacher {
	switch elem.Kind() {
	case reflect.String:
		return cloneMap[K, string]
	case reflect.Bool:
		return cloneMap[K, bool]
	case reflect.Int:
		return cloneMap[K, int]
	case reflect.Int64, reflect.Uint64, reflect.Float64:
		return cloneMap[K, int64]
	}
	if elem == reflect.TypeFor[struct{}]() {
		return cloneMap[K, struct{}]
	}
	return nil
}

func cloneMap[K comparable, V any](p unsafe.Pointer, _ copies) {
	m := (*map[K]V)(p)
	*m = maps.Clone(*m)
}
