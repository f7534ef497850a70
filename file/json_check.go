package file

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A shapeError gathers its path on the way out of the value.
type shapeError struct {
	path    []string
	problem string
}

func (e *shapeError) Error() string {
	if len(e.path) == 0 {
		return "the row" + e.problem
	}
	return "field " + excerpt(strings.Join(e.path, ".")) + e.problem
}

func (e *shapeError) within(name string) *shapeError {
	e.path = slices.Insert(e.path, 0, name)
	return e
}

// check moves past a value, and reports what the type needs and it lacks.
func (s *shape) check(w *walk, optional bool) *shapeError {
	optional = optional || s.nullable
	switch first := w.peek(); {
	case first == 'n' && !optional:
		return &shapeError{problem: " is null; give it a value, or make the field a millrace.Optional"}
	case s.target != nil:
		return s.target.check(w, true)
	case s.plain != nil && w.doubtful:
		return w.mend(s.plain, optional)
	case first != '{' && first != '[':
	case s.element != nil:
		for i := 0; w.next(); i++ {
			var key string
			if first == '{' {
				key = w.key()
			}
			if err := s.element.check(w, false); err != nil {
				return err.within(cmp.Or(key, strconv.Itoa(i)))
			}
		}
		return nil
	case s.fields != nil && first == '{':
		return s.checkFields(w)
	}
	w.skip()
	return nil
}

// A stray is a key that is no field's name.
type stray struct {
	key string
	at  int
}

const appearsTwice = " appears twice; remove one"

func (s *shape) checkFields(w *walk) *shapeError {
	start := w.at
	var few [64]bool
	seen := few[:]
	if len(s.fields) > len(few) {
		seen = make([]bool, len(s.fields))
	}
	strays := make([]stray, 0, 8)
	for expected := 0; w.next(); {
		at := w.at
		key := w.key()
		i := s.find(key, expected)
		if i < 0 {
			strays = append(strays, stray{key, at})
			w.skip()
			continue
		}
		m := &s.fields[i]
		if seen[i] {
			return &shapeError{[]string{m.name}, appearsTwice}
		}
		seen[i], expected = true, i+1
		if err := m.shape.check(w, m.optional); err != nil {
			return err.within(m.name)
		}
	}
	end := w.at
	for i := range s.fields {
		if seen[i] {
			continue
		}
		m := &s.fields[i]
		found, err := m.adopt(w, strays)
		if err != nil {
			return err.within(m.name)
		}
		if !found && !m.optional {
			return &shapeError{[]string{m.name}, " is missing among [" + listNames(keysOf(w.text[start:end])) +
				"]; add it, give its key in a json tag, or make the field a millrace.Optional"}
		}
	}
	w.at = end
	return nil
}

// adopt finds a field that has no key of its own under another spelling, as
// delay_min is under "Delay Min".
func (m *member) adopt(w *walk, strays []stray) (found bool, _ *shapeError) {
	for i, s := range strays {
		if s.at < 0 || !foldsTo(s.key, m.folded) {
			continue
		}
		if found {
			return found, &shapeError{problem: appearsTwice}
		}
		found, strays[i].at, w.doubtful = true, -1, true
		w.rename(s.at, m.name)
		w.key()
		if err := m.shape.check(w, m.optional); err != nil {
			return found, err
		}
	}
	return found, nil
}

func keysOf(object string) (keys []string) {
	for c := (cursor{text: object}); c.next(); c.skip() {
		keys = append(keys, c.key())
	}
	return keys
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
