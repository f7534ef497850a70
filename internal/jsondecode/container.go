package jsondecode

import (
	"encoding"
	"encoding/base64"
	"fmt"
	"reflect"
	"strconv"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/cell"
)

func (c compiler) pointer(n *node, t reflect.Type) (err error) {
	elem := t.Elem()
	n.nullable = true
	n.decode = func(d *Decoder, p unsafe.Pointer) *misfit {
		if d.null() {
			return nil
		}
		value := reflect.New(elem).UnsafePointer()
		bad := n.target.decode(d, value)
		if bad.absent() {
			*(*unsafe.Pointer)(p) = nil
			return nil
		}
		*(*unsafe.Pointer)(p) = value
		return bad
	}
	n.target, err = c.compile(elem)
	return err
}

func (c compiler) optional(n *node, t reflect.Type) (err error) {
	value, _ := t.FieldByName("Value")
	present, _ := t.FieldByName("Present")
	valueAt, presentAt := value.Offset, present.Offset
	n.nullable = true
	n.decode = func(d *Decoder, p unsafe.Pointer) *misfit {
		if d.null() {
			return nil
		}
		bad := n.target.decode(d, unsafe.Add(p, valueAt))
		if bad.absent() {
			return nil
		}
		*(*bool)(unsafe.Add(p, presentAt)) = true
		return bad
	}
	n.target, err = c.compile(value.Type)
	return err
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func (c compiler) slice(n *node, t reflect.Type) error {
	n.nullable, n.takesArray = true, true
	elem, err := c.compile(t.Elem())
	size, isBytes := t.Elem().Size(), t.Elem().Kind() == reflect.Uint8
	empty, firstCap := reflect.MakeSlice(t, 0, 0).UnsafePointer(), int(max(1, min(4, 64/max(size, 1))))
	n.decode = func(d *Decoder, p unsafe.Pointer) *misfit {
		switch first := d.peek(); {
		case first == '"' && isBytes:
			return d.base64((*[]byte)(p))
		case d.null():
			return nil
		case first != '[':
			return d.mismatch(t)
		}
		s := (*sliceHeader)(p)
		s.data = empty
		for more := d.enter(']'); more; more = d.next(']') {
			if s.len == s.cap {
				reflect.NewAt(t, p).Elem().Grow(firstCap)
			}
			s.len++
			if bad := elem.decode(d, unsafe.Add(s.data, uintptr(s.len-1)*size)); bad != nil {
				return bad.within(strconv.Itoa(s.len - 1))
			}
		}
		return nil
	}
	return err
}

func (d *Decoder) base64(into *[]byte) *misfit {
	text, _, _ := d.string()
	var err error
	if *into, err = base64.StdEncoding.DecodeString(text); err != nil {
		return refusedBy(text, err)
	}
	return nil
}

func (c compiler) array(n *node, t reflect.Type) error {
	n.takesArray = true
	elem, err := c.compile(t.Elem())
	size, length := t.Elem().Size(), t.Len()
	n.decode = func(d *Decoder, p unsafe.Pointer) *misfit {
		if d.peek() != '[' {
			return d.mismatch(t)
		}
		count := 0
		for more := d.enter(']'); more; more = d.next(']') {
			if count >= length {
				d.skip()
			} else if bad := elem.decode(d, unsafe.Add(p, uintptr(count)*size)); bad != nil {
				return bad.within(strconv.Itoa(count))
			}
			count++
		}
		if count != length {
			return &misfit{problem: fmt.Sprintf(" has %d elements, not %d; correct it, or make the field a slice", count, length)}
		}
		return nil
	}
	return err
}

func (c compiler) mapOf(n *node, t reflect.Type) error {
	n.nullable = true
	setKey := keyParser(t.Key())
	elem, err := c.compile(t.Elem())
	n.decode = func(d *Decoder, p unsafe.Pointer) *misfit {
		if d.null() {
			return nil
		}
		if d.peek() != '{' || setKey == nil {
			return d.mismatch(t)
		}
		m, key, value := reflect.MakeMap(t), reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		*(*unsafe.Pointer)(p) = m.UnsafePointer()
		for more, count := d.enter('}'), 1; more; more, count = d.next('}'), count+1 {
			name, own, bad := meaningOf(d.key())
			if bad != nil || d.syntax != nil {
				return bad
			}
			if err := setKey(key, d.keep(name, own)); err != nil {
				return refusedBy(name, err)
			}
			value.SetZero()
			if bad := elem.decode(d, value.Addr().UnsafePointer()); bad != nil {
				return bad.within(name)
			}
			if m.SetMapIndex(key, value); m.Len() < count && !d.options.Saved {
				return appearsTwice().within(name)
			}
		}
		return nil
	}
	return err
}

// keyParser returns nil unless a t can be the name of a member.
func keyParser(t reflect.Type) func(key reflect.Value, name string) error {
	switch zero := reflect.Zero(t); {
	case has(t, textUnmarshaler):
		view := cell.MethodsOf[encoding.TextUnmarshaler](t)
		return func(key reflect.Value, name string) error {
			key.SetZero()
			return view(key.Addr().UnsafePointer()).UnmarshalText([]byte(name))
		}
	case t.Kind() == reflect.String:
		return func(key reflect.Value, name string) error {
			key.SetString(name)
			return nil
		}
	case zero.CanInt():
		return func(key reflect.Value, name string) error {
			n, err := strconv.ParseInt(name, 10, t.Bits())
			key.SetInt(n)
			return err
		}
	case zero.CanUint():
		return func(key reflect.Value, name string) error {
			n, err := strconv.ParseUint(name, 10, t.Bits())
			key.SetUint(n)
			return err
		}
	}
	return nil
}

// anyValue decodes into an interface the types that encoding/json does.
func (c compiler) anyValue(n *node, t reflect.Type) error {
	n.nullable, n.takesArray = true, true
	object, _ := c.compile(reflect.TypeFor[map[string]any]())
	array, _ := c.compile(reflect.TypeFor[[]any]())
	number, _ := c.compile(reflect.TypeFor[float64]())
	text, _ := c.compile(reflect.TypeFor[string]())
	truth, _ := c.compile(reflect.TypeFor[bool]())
	n.decode = func(d *Decoder, p unsafe.Pointer) *misfit {
		switch first := d.peek(); {
		case d.null():
			return nil
		case t.NumMethod() > 0:
		case first == '{':
			return boxed[map[string]any](d, object, p)
		case first == '[':
			return boxed[[]any](d, array, p)
		case first == '"':
			return boxed[string](d, text, p)
		case startsNumber(first):
			return boxed[float64](d, number, p)
		default:
			return boxed[bool](d, truth, p)
		}
		return d.mismatch(t)
	}
	return nil
}

func boxed[V any](d *Decoder, n *node, p unsafe.Pointer) *misfit {
	var v V
	bad := n.decode(d, unsafe.Pointer(&v))
	*(*any)(p) = v
	return bad
}
