package jsondecode

import (
	"encoding"
	"encoding/json"
	"reflect"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/cell"
)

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
