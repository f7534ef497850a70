package jsondecode

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/cell"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Plan is a type, compiled.
type Plan struct {
	root    *node
	types   int
	methods bool
	err     error
}

var plans sync.Map // of each reflect.Type

// For returns the Plan of t. If JSON cannot hold a t, the error says why, and the
// Plan's decoders return it too.
func For(t reflect.Type) (*Plan, error) {
	known, ok := plans.Load(t)
	if !ok {
		c := compiler{}
		root, err := c.compile(t)
		p := &Plan{root: root, types: len(c), err: err}
		for _, n := range c {
			p.methods = p.methods || n.byMethod
		}
		known, _ = plans.LoadOrStore(t, p)
	}
	p := known.(*Plan)
	return p, p.err
}

// CallsMethods reports whether decoding calls a method of the user's, which may
// keep a pointer to the value.
func (p *Plan) CallsMethods() bool { return p.methods }

// IsStruct reports whether the type is a struct that is read by its fields.
func (p *Plan) IsStruct() bool { return p.root.isStruct() }

// TakesArray reports whether an array could be one value of the type.
func (p *Plan) TakesArray() bool { return p.root.innermost().takesArray }

// A decodeFunc moves past a value, and stores it in the zero value at p.
type decodeFunc func(d *Decoder, p unsafe.Pointer) *misfit

// A node is the decoder of one type. While a recursive type is compiled, only
// the node's address and nullable are known.
type node struct {
	decode     decodeFunc
	nullable   bool  // the type's zero value stands for null
	target     *node // of a pointer or Optional
	hasFields  bool
	takesArray bool
	byMethod   bool
}

func (n *node) innermost() *node {
	for n.target != nil {
		n = n.target
	}
	return n
}

func (n *node) isStruct() bool { return n.innermost().hasFields }

// A compiler holds the types already met.
type compiler map[reflect.Type]*node

var (
	timeType        = reflect.TypeFor[time.Time]()
	jsonMarshaler   = reflect.TypeFor[json.Marshaler]()
	jsonUnmarshaler = reflect.TypeFor[json.Unmarshaler]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
)

func has(t, methods reflect.Type) bool { return reflect.PointerTo(t).Implements(methods) }

func hasMethods(t reflect.Type) bool {
	return has(t, jsonMarshaler) || has(t, jsonUnmarshaler) || has(t, textMarshaler) || has(t, textUnmarshaler)
}

func (c compiler) compile(t reflect.Type) (n *node, err error) {
	if n, ok := c[t]; ok {
		return n, nil
	}
	n = new(node)
	c[t] = n
	switch {
	case t == timeType:
		n.decode = decodeTime
	case types.IsOptional(t):
		err = c.optional(n, t)
	case has(t, jsonUnmarshaler):
		n.nullable, n.takesArray, n.byMethod = zeroIsNull(t), true, true
		n.decode = byUnmarshalJSON(t, n.nullable)
	case has(t, textUnmarshaler):
		n.nullable, n.byMethod = zeroIsNull(t), true
		n.decode = byUnmarshalText(t, n.nullable)
	default:
		err = c.byKind(n, t)
	}
	if err != nil {
		cause := err
		n.decode = func(*Decoder, unsafe.Pointer) *misfit { return &misfit{problem: ": " + cause.Error(), cause: cause} }
		if has(t, jsonMarshaler) || has(t, textMarshaler) {
			return n, nil // it can still be written
		}
	}
	return n, err
}

func (c compiler) byKind(n *node, t reflect.Type) error {
	switch t.Kind() {
	case reflect.Struct:
		return c.object(n, t)
	case reflect.Pointer:
		return c.pointer(n, t)
	case reflect.Slice:
		return c.slice(n, t)
	case reflect.Array:
		return c.array(n, t)
	case reflect.Map:
		return c.mapOf(n, t)
	case reflect.Interface:
		return c.anyValue(n, t)
	}
	if n.decode = scalar(t); n.decode == nil {
		return fmt.Errorf("JSON cannot hold a %v; change the type, or tag its field `json:\"-\"`", t)
	}
	return nil
}

// zeroIsNull reports whether a type with its own methods writes its zero value as
// null. If so, zero is its way to say that there is no value. A decimal's is not.
func zeroIsNull(t reflect.Type) (null bool) {
	defer func() { _ = recover() }() // not every type has a usable zero value
	text, err := json.Marshal(reflect.New(t).Interface())
	return err == nil && string(text) == "null"
}

func byUnmarshalJSON(t reflect.Type, nullable bool) decodeFunc {
	view := cell.MethodsOf[json.Unmarshaler](t)
	return func(d *Decoder, p unsafe.Pointer) *misfit {
		raw := d.raw()
		if d.syntax != nil {
			return nil //nolint:nilerr // The Decoder reports it, and it is no misfit.
		}
		null := string(raw) == "null"
		err := view(p).UnmarshalJSON(raw)
		switch {
		case null && !nullable && (err != nil || reflect.NewAt(t, p).Elem().IsZero()):
			// By convention the method ignores null, which would leave a zero.
			reflect.NewAt(t, p).Elem().SetZero()
			return isNull
		case err != nil:
			return refusedBy(string(raw), err)
		}
		return nil
	}
}

func byUnmarshalText(t reflect.Type, nullable bool) decodeFunc {
	view := cell.MethodsOf[encoding.TextUnmarshaler](t)
	return func(d *Decoder, p unsafe.Pointer) *misfit {
		if nullable && d.null() {
			return nil
		}
		if d.peek() != '"' {
			return d.mismatch(t)
		}
		text, _, bad := d.string()
		if bad != nil || d.syntax != nil {
			return bad
		}
		if err := view(p).UnmarshalText([]byte(text)); err != nil {
			return refusedBy(text, err)
		}
		return nil
	}
}
