package file

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A shape says which values a Go type needs from JSON. Decoders leave a zero
// where one is missing or null, which a job would take for data.
type shape struct {
	nullable bool
	fields   []member // of a struct
	element  *shape   // of a slice, array or map
	target   *shape   // of a pointer or Optional
}

type member struct {
	name     string
	shape    *shape
	optional bool
	depth    int // of embedding
}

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
	case p.Implements(reflect.TypeFor[json.Unmarshaler]()), p.Implements(reflect.TypeFor[json.Marshaler]()), kind == reflect.Interface:
		s.nullable = t != timeType
	case hasTextForm(t):
	case kind == reflect.Pointer:
		s.nullable = true
		s.target, err = known.of(t.Elem())
	case kind == reflect.Slice, kind == reflect.Map, kind == reflect.Array:
		s.nullable = kind != reflect.Array
		s.element, err = known.of(t.Elem())
	case kind == reflect.Struct:
		if err = known.addFields(s, t, []reflect.Type{t}, false); err == nil && len(s.fields) == 0 && t.NumField() > 0 {
			err = fmt.Errorf("%v has no field that JSON can hold; export its fields", t)
		}
	case kind == reflect.Chan, kind == reflect.Func, kind == reflect.Complex64, kind == reflect.Complex128, kind == reflect.UnsafePointer:
		err = fmt.Errorf("JSON cannot hold a %v; change the type, or tag its field `json:\"-\"`", t)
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
		omittable := slices.Contains(options[1:], "omitempty") || slices.Contains(options[1:], "omitzero")
		m := member{name: cmp.Or(name, f.Name), shape: shape, optional: optional || omittable || shape.nullable, depth: len(chain)}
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

// A shapeError gathers its path on the way out of the value.
type shapeError struct {
	path    []string
	problem string
}

func (e *shapeError) Error() string {
	return fmt.Sprintf("field %s %s", excerpt(strings.Join(e.path, ".")), e.problem)
}

func (e *shapeError) within(name string) *shapeError {
	e.path = slices.Insert(e.path, 0, name)
	return e
}

// check moves past a value, and reports what the type needs and it lacks.
func (s *shape) check(c *cursor) *shapeError {
	switch first := c.peek(); {
	case first == 'n' && !s.nullable:
		return &shapeError{problem: "is null; give it a value, or make the field a millrace.Optional"}
	case first != '{' && first != '[':
	case s.target != nil:
		return s.target.check(c)
	case s.element != nil:
		for i := 0; c.next(); i++ {
			var key string
			if first == '{' {
				key = c.key()
			}
			if err := s.element.check(c); err != nil {
				return err.within(cmp.Or(key, strconv.Itoa(i)))
			}
		}
		return nil
	case s.fields != nil && first == '{':
		return s.checkFields(c)
	}
	c.skip()
	return nil
}

func (s *shape) checkFields(c *cursor) *shapeError {
	start := c.at
	var few [64]bool
	seen := few[:]
	if len(s.fields) > len(few) {
		seen = make([]bool, len(s.fields))
	}
	for expected := 0; c.next(); {
		i := s.find(c.key(), expected)
		if i < 0 {
			c.skip()
			continue
		}
		m := &s.fields[i]
		if seen[i] {
			return &shapeError{[]string{m.name}, "appears twice; remove one"}
		}
		seen[i], expected = true, i+1
		if m.optional && c.peek() == 'n' {
			c.skip()
		} else if err := m.shape.check(c); err != nil {
			return err.within(m.name)
		}
	}
	for i := range s.fields {
		if m := &s.fields[i]; !seen[i] && !m.optional {
			object := cursor{text: c.text, at: start}
			var keys []string
			for object.next() {
				keys = append(keys, object.key())
				object.skip()
			}
			return &shapeError{[]string{m.name}, "is missing among [" + listNames(keys) + "]; add it, give its key in a json tag, or make the field a millrace.Optional"}
		}
	}
	return nil
}

// find matches a key as encoding/json does. Keys mostly come in the fields' order.
func (s *shape) find(key string, expected int) int {
	if expected < len(s.fields) && s.fields[expected].name == key {
		return expected
	}
	if i := slices.IndexFunc(s.fields, func(m member) bool { return m.name == key }); i >= 0 {
		return i
	}
	return slices.IndexFunc(s.fields, func(m member) bool { return strings.EqualFold(m.name, key) })
}
