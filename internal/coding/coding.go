// Package coding has the built-in codecs in the form that is compiled once, as
// [types.Codec], and converts between that form and the typed one of package codec.
//
// Beside Append and Decode, such a codec may have Check, DecodeRecord, and the
// methods that package schema looks for.
package coding

import (
	"reflect"

	"github.com/millrace-streams/millrace/internal/cell"
	"github.com/millrace-streams/millrace/internal/types"
)

// Default is codec.Default.
func Default(t *types.Type) (types.Codec, error) {
	if c := kafkaCodecOf(t.Go); c != nil {
		return c, nil
	}
	return checked(JSON(t, cell.Options{Name: JSONOptionsName}))
}

// State is codec.State.
func State(t *types.Type) (types.Codec, error) { return checked(forState(t)) }

func forState(t *types.Type) types.Codec {
	if c := kafkaCodecOf(t.Go); c != nil {
		return c
	}
	return CBOR(t)
}

func checked(c types.Codec) (types.Codec, error) {
	if err := Check(c); err != nil {
		return nil, err
	}
	return c, nil
}

// Check is codec.Check, for a codec in either form.
func Check(c any) error {
	if c, ok := c.(interface{ Check() error }); ok {
		return c.Check()
	}
	return nil
}

// A RecordDecoder needs more than a key's or value's bytes to find their schema:
// the subject that its topic has by custom, and the id in its header, if any.
type RecordDecoder interface {
	DecodeRecord(data []byte, subject, schemaID string, v types.Ptr) error
}

// Registry returns c if it uses a Schema Registry, and otherwise nil.
func Registry(c types.Codec) RecordDecoder {
	d, _ := c.(RecordDecoder)
	return d
}

// InSubject returns the codec that writes in the subject that a topic has by custom.
// usual is that of the output's own name. A codec that uses no registry, or has been
// given another subject than that, is returned as it is.
func InSubject(c types.Codec, usual, subject string) types.Codec {
	if registered, ok := c.(interface {
		InSubject(usual, subject string) types.Codec
	}); ok {
		return registered.InSubject(usual, subject)
	}
	return c
}

// VariesByTopic reports whether equal keys may have other bytes in another topic with
// the same codec, as when they hold the name of their table.
func VariesByTopic(c types.Codec) bool {
	_, varies := c.(interface{ VariesByTopic() })
	return varies
}

// zeroed returns a zero value to decode into. That is v, unless a user's method
// gets its address: the result may then point to it, and v's memory is reused.
func zeroed(t *types.Type, v types.Ptr, callsMethods bool) types.Ptr {
	if callsMethods {
		return t.New()
	}
	t.Clear(v)
	return v
}

// Same takes codecs of one type to be the same, unless they are plain values that
// differ: what a pointer or function leads to cannot be compared. Codecs that compute
// their values from another type, given by a method Source, must also agree on that.
func Same(a, b types.Codec) bool {
	x, y := original(a), original(b)
	if reflect.TypeOf(x) != reflect.TypeOf(y) {
		return false
	}
	type computing interface{ Source() reflect.Type }
	if c, ok := a.(computing); ok {
		return c.Source() == b.(computing).Source()
	}
	return x == nil || !plain(reflect.TypeOf(x)) || x == y
}

func original(c types.Codec) any {
	if a, ok := c.(*adapter); ok {
		return a.typed
	}
	return c
}

func plain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if !plain(field.Type) {
				return false
			}
		}
		return true
	case reflect.Array:
		return plain(t.Elem())
	case reflect.Pointer, reflect.Interface, reflect.Chan, reflect.UnsafePointer:
		return false
	default:
		return t.Comparable()
	}
}
