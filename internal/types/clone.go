package types

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/message"
)

// A Cloner turns the shallow copy at p into a deep one, so that nothing else can
// change it. A nil Cloner says that assignment is such a copy already.
type Cloner func(p Ptr)

// Cloner returns that of t, or says why its values cannot be copied.
//
// A type, at any depth, with a method Clone that returns that type is copied
// by it, unless it is nil. Unexported fields are copied, nil stays distinct
// from empty, and cycles are kept. A pointer into the middle of another part
// of the value gets a copy of its own.
func (t *Type) Cloner() (Cloner, error) { return t.cloner(false) }

// PartialCloner is like [Type.Cloner], but shares the parts of a value that cannot
// be copied, such as interfaces and functions.
func (t *Type) PartialCloner() Cloner {
	clone, _ := t.cloner(true)
	return clone
}

func (t *Type) cloner(partial bool) (Cloner, error) {
	c := cloneCompiler{recursive: map[reflect.Type]*deepCopier{}, partial: partial}
	detach, err := c.compile(t.Go, "")
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot copy a value of type %v: %w; set the store's Clone", t, err)
	case detach == nil:
		return nil, nil
	case len(c.recursive) > 0:
		return func(p Ptr) { detach(p, copies{}) }, nil
	}
	return func(p Ptr) { detach(p, nil) }, nil
}

// A deepCopier turns the shallow copy at p into a deep one. It is nil for a type
// that needs nothing done.
type deepCopier func(p unsafe.Pointer, seen copies)

// copies maps the references of recursive types met so far to their copies.
// Without it a cycle would overflow the stack, which ends the process.
type copies map[reference]unsafe.Pointer

type reference struct {
	typ  reflect.Type
	addr unsafe.Pointer
	len  int
}

type cloneCompiler struct {
	recursive map[reflect.Type]*deepCopier
	partial   bool
}

func (c cloneCompiler) compile(t reflect.Type, path string) (deepCopier, error) {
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
	d := new(deepCopier)
	c.recursive[t] = d
	var err error
	*d, err = c.byKind(t, path)
	return *d, err
}

// byMethod returns a deepCopier that calls t's Clone method, if it has one.
func byMethod(t reflect.Type) deepCopier {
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

// ofMessage returns a deepCopier for a pointer to a Protobuf message, or nil.
func ofMessage(t reflect.Type) deepCopier {
	if message.Clone == nil || t.Kind() != reflect.Pointer || !message.Is(t.Elem()) {
		return nil
	}
	return func(p unsafe.Pointer, _ copies) {
		if v := reflect.NewAt(t, p).Elem(); !v.IsNil() {
			v.Set(reflect.ValueOf(message.Clone(v.Interface())))
		}
	}
}

func (c cloneCompiler) byKind(t reflect.Type, path string) (deepCopier, error) {
	detach, err := c.whole(t, path)
	if err != nil && c.partial {
		detach, err = nil, nil
	}
	return detach, err
}

func (c cloneCompiler) whole(t reflect.Type, path string) (deepCopier, error) {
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
		return nil, fmt.Errorf("%s has the %v type %v, whose contents are unknown", Place(path), t.Kind(), t)
	}
	return nil, nil
}

func (d deepCopier) each(p unsafe.Pointer, n int, size uintptr, seen copies) {
	if d == nil {
		return
	}
	for i := range uintptr(n) {
		d(unsafe.Add(p, i*size), seen)
	}
}

func (c cloneCompiler) structure(t reflect.Type, path string) (deepCopier, error) {
	type field struct {
		offset uintptr
		detach deepCopier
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

// byReference returns the deepCopier of a pointer, slice or map, whose first word is an
// address. allocate makes the place for a copy of the one at p, and fill completes it.
// A cycle may lead back to it in between.
func byReference(t reflect.Type, allocate func(p Ptr) Ptr, fill func(p, fresh Ptr, seen copies)) deepCopier {
	recursive, isSlice := isRecursive(t), t.Kind() == reflect.Slice
	return func(p Ptr, seen copies) {
		ref := reference{typ: t, addr: *(*Ptr)(p)}
		if ref.addr == nil {
			return
		}
		if isSlice {
			s := (*sliceHeader)(p)
			s.cap, ref.len = s.len, s.len
		}
		if recursive && seen[ref] != nil {
			*(*Ptr)(p) = seen[ref]
			return
		}
		fresh := allocate(p)
		if recursive {
			seen[ref] = fresh
		}
		fill(p, fresh, seen)
		*(*Ptr)(p) = fresh
	}
}

func (c cloneCompiler) pointer(t reflect.Type, path string) (deepCopier, error) {
	target := t.Elem()
	elem, err := c.compile(target, path)
	return byReference(t, func(p Ptr) Ptr {
		fresh := reflect.New(target)
		fresh.Elem().Set(reflect.NewAt(target, *(*Ptr)(p)).Elem())
		return fresh.UnsafePointer()
	}, func(_, fresh Ptr, seen copies) { elem.each(fresh, 1, 0, seen) }), err
}
