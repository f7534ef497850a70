// Package schema describes how the keys and values of stores are encoded, so
// that a restore can tell whether saved rows still fit the program's types.
package schema

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Layout is an encoding and the parts of the type that it was given.
type Layout struct {
	Format string `json:"format"`
	Parts  []Part `json:"parts"`
}

// The formats of the built-in codecs, and of keys.
const (
	Kafka = "kafka"
	CBOR  = "cbor"
	JSON  = "json"
	key   = "key"
)

// A Part is the whole of a value, whose Path is empty, or something inside it.
type Part struct {
	Path string `json:"path"`
	Type string `json:"type"`
}

// Rules say how a format sees Go's types.
type Rules struct {
	// Field returns the name that a struct's field is kept under. An empty one
	// stands for a struct whose fields count as its parent's.
	Field func(reflect.StructField) (name string, kept bool)

	// Opaque reports whether a type encodes itself.
	Opaque func(reflect.Type) bool
}

// Describe returns the Layout of t in a format.
func Describe(format string, t reflect.Type, rules Rules) Layout {
	return Layout{Format: format, Parts: rules.parts(t, "", nil)}
}

func (r Rules) parts(t reflect.Type, path string, enclosing []reflect.Type) []Part {
	is := func(what string) []Part { return []Part{{path, what}} }
	switch {
	case t.ConvertibleTo(reflect.TypeFor[time.Time]()):
		return is("time")
	case r.Opaque != nil && r.Opaque(t):
		return is(bareName(t) + " in its own encoding")
	case slices.Contains(enclosing, t):
		return is("recursive")
	}
	enclosing = append(enclosing, t)
	switch t.Kind() {
	case reflect.Struct:
		parts := is("struct")
		for f := range t.Fields() {
			switch name, kept := r.Field(f); {
			case !kept:
			case name != "":
				parts = append(parts, r.parts(f.Type, path+"."+name, enclosing)...)
			case f.Type.Kind() == reflect.Pointer:
				parts = append(parts, r.parts(f.Type.Elem(), path, enclosing)[1:]...)
			default:
				parts = append(parts, r.parts(f.Type, path, enclosing)[1:]...)
			}
		}
		return parts
	case reflect.Pointer:
		return append(is("pointer"), r.parts(t.Elem(), path+"*", enclosing)...)
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return is("bytes")
		}
		return append(is("slice"), r.parts(t.Elem(), path+"[]", enclosing)...)
	case reflect.Array:
		return append(is("array of "+strconv.Itoa(t.Len())), r.parts(t.Elem(), path+"[]", enclosing)...)
	case reflect.Map:
		return slices.Concat(is("map"), r.parts(t.Key(), path+"[key]", enclosing), r.parts(t.Elem(), path+"[]", enclosing))
	case reflect.Int:
		return is("int64")
	case reflect.Uint, reflect.Uintptr:
		return is("uint64")
	}
	return is(t.Kind().String())
}

// bareName leaves out what changes when a type only moves to another package.
func bareName(t reflect.Type) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name, _, _ := strings.Cut(t.Name(), "[")
	return name
}

// OfKey returns the Layout of a type as the key of a store.
func OfKey(t reflect.Type) Layout {
	return Describe(key, t, Rules{Field: func(f reflect.StructField) (string, bool) { return f.Name, f.Name != "_" }})
}

// OfCodec returns the Layout of what a codec writes. Of a user's codec only the
// name is known: what its Format method returns, or else that of its type.
func OfCodec(codec any) Layout {
	switch c := codec.(type) {
	case interface{ Layout() Layout }:
		return c.Layout()
	case interface{ Format() string }:
		return Layout{Format: "custom " + c.Format()}
	case nil:
		return Layout{}
	}
	return Layout{Format: "custom " + bareName(reflect.TypeOf(codec))}
}

// Misfit says why what was saved in l cannot be read as now, or returns "".
func (l Layout) Misfit(now Layout) string {
	switch {
	case l.Format == key:
		return l.keyMisfit(now)
	case l.Format != now.Format:
		return fmt.Sprintf("its value was saved as %v and is now %v", l, now)
	}
	for _, old := range l.Parts {
		part, ok := now.part(old.Path)
		// Kafka's encodings have a fixed width; the others write only the number.
		if ok && part.Type != old.Type && (l.Format == Kafka || !widens(old.Type, part.Type)) {
			return fmt.Sprintf("%s was saved as %s and is now %s", old.name("value"), old.Type, part.Type)
		}
	}
	return ""
}

// keyMisfit allows only renaming, because a key's fields are kept by position.
func (l Layout) keyMisfit(now Layout) string {
	for i, old := range l.Parts {
		if i == len(now.Parts) {
			return old.name("key") + " is gone"
		}
		if _, elsewhere := now.part(old.Path); elsewhere && now.Parts[i].Path != old.Path {
			return old.name("key") + " has moved"
		}
		if now.Parts[i].Type != old.Type {
			return fmt.Sprintf("%s was saved as %s and is now %s", old.name("key"), old.Type, now.Parts[i].Type)
		}
	}
	if len(now.Parts) > len(l.Parts) {
		return now.Parts[len(l.Parts)].name("key") + " is new"
	}
	return ""
}

// Loses reports whether now lacks a field that l has.
func (l Layout) Loses(now Layout) bool {
	return slices.ContainsFunc(l.Parts, func(old Part) bool {
		_, ok := now.part(old.Path)
		return !ok
	})
}

func (l Layout) part(path string) (Part, bool) {
	i := slices.IndexFunc(l.Parts, func(p Part) bool { return p.Path == path })
	if i < 0 {
		return Part{}, false
	}
	return l.Parts[i], true
}

func (l Layout) String() string {
	if len(l.Parts) == 0 {
		return l.Format
	}
	return l.Parts[0].Type + " in " + l.Format + " encoding"
}

func (p Part) name(whole string) string {
	if p.Path == "" {
		return "its " + whole
	}
	return "the field " + strings.TrimPrefix(p.Path, ".") + " of its " + whole
}

// widens reports whether every integer of one type is one of the other.
func widens(from, to string) bool {
	fromBits, fromSigned := integer(from)
	toBits, toSigned := integer(to)
	return fromBits > 0 && fromBits < toBits && (toSigned || !fromSigned)
}

func integer(typ string) (bits int, signed bool) {
	if width, ok := strings.CutPrefix(strings.TrimPrefix(typ, "u"), "int"); ok {
		bits, _ = strconv.Atoi(width)
	}
	return bits, !strings.HasPrefix(typ, "u")
}
