package file

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A shape says which values a Go type needs from JSON. Decoders leave a zero
// where one is missing or null, which a job would take for data.
type shape struct {
	nullable bool
	fields   []member // of a struct
	element  *shape   // of a slice, array or map
	target   *shape   // of a pointer or Optional
	list     bool     // it may be an array

	// plain is the type of a string, bool, number or time, which has other spellings.
	plain reflect.Type
}

type member struct {
	name     string
	folded   string
	shape    *shape
	optional bool
	depth    int // of embedding
}

// quotedShape is that of a field with the string option, whose spelling is settled.
var quotedShape shape

// shapes holds the types already met, which may be recursive.
type shapes map[reflect.Type]*shape

func (known shapes) of(t reflect.Type) (s *shape, err error) {
	if s, ok := known[t]; ok {
		return s, nil
	}
	s = new(shape)
	known[t] = s
	p := reflect.PointerTo(t)
	switch kind := t.Kind(); {
	case isOptional(t):
		value, _ := t.FieldByName("Value")
		s.nullable = true
		s.target, err = known.of(value.Type)
	case t == timeType:
		s.plain = t
	case p.Implements(reflect.TypeFor[json.Unmarshaler]()), p.Implements(reflect.TypeFor[json.Marshaler]()), kind == reflect.Interface:
		s.nullable, s.list = true, true
	case hasTextForm(t):
	case kind == reflect.Pointer:
		s.nullable = true
		s.target, err = known.of(t.Elem())
	case kind == reflect.Slice, kind == reflect.Map, kind == reflect.Array:
		s.nullable, s.list = kind != reflect.Array, kind != reflect.Map
		s.element, err = known.of(t.Elem())
	case kind == reflect.Struct:
		if err = known.addFields(s, t, []reflect.Type{t}, false); err == nil && len(s.fields) == 0 && t.NumField() > 0 {
			err = fmt.Errorf("%v has no field that JSON can hold; export its fields", t)
		}
	case kind == reflect.Chan, kind == reflect.Func, kind == reflect.Complex64, kind == reflect.Complex128, kind == reflect.UnsafePointer:
		err = fmt.Errorf("JSON cannot hold a %v; change the type, or tag its field `json:\"-\"`", t)
	case kind != reflect.Uintptr:
		s.plain = t
	}
	return s, err
}

// addFields adds the fields of t, the last of a chain of embedded structs.
func (known shapes) addFields(s *shape, t reflect.Type, chain []reflect.Type, optional bool) error {
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		options := strings.Split(tag, ",")
		name, inner := options[0], f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		if tag == "-" || !f.IsExported() && !embedded || embedded && name == "" && slices.Contains(chain, inner) {
			continue
		}
		if embedded && name == "" {
			if err := known.addFields(s, inner, append(chain, inner), optional || inner != f.Type); err != nil {
				return err
			}
			continue
		}
		shape, err := known.of(f.Type)
		if err != nil {
			return fmt.Errorf("field %s: %w", f.Name, err)
		}
		if slices.Contains(options[1:], "string") && (shape.plain != nil || shape.target != nil) && inner.Kind() != reflect.Struct {
			shape = &quotedShape
		}
		omittable := slices.Contains(options[1:], "omitempty") || slices.Contains(options[1:], "omitzero")
		m := member{name: cmp.Or(name, f.Name), shape: shape, optional: optional || omittable || shape.nullable || inner != f.Type, depth: len(chain)}
		m.folded = foldName(m.name)
		switch i := slices.IndexFunc(s.fields, func(other member) bool { return other.name == m.name }); {
		case i < 0:
			s.fields = append(s.fields, m)
		case m.depth < s.fields[i].depth:
			s.fields[i] = m
		case m.depth == s.fields[i].depth:
			return fmt.Errorf("two fields of %v have the JSON name %q; give one another json tag", chain[0], m.name)
		}
	}
	return nil
}

// takesArray reports whether an array could be one value of the type.
func (s *shape) takesArray() bool {
	if s.target != nil {
		return s.target.takesArray()
	}
	return s.list
}
