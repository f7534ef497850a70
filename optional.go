package millrace

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/millrace-streams/millrace/internal/types"
)

// Optional is a value that may be absent: a deleted row, the missing side of a
// join, an empty cell. The zero Optional is absent. In JSON it is the value or
// null.
type Optional[V any] struct {
	Value   V
	Present bool
}

// Some returns an Optional that holds v.
func Some[V any](v V) Optional[V] { return Optional[V]{Value: v, Present: true} }

// Get returns the value and whether it is present.
func (o Optional[V]) Get() (V, bool) { return o.Value, o.Present }

// Or returns the value if it is present, and fallback if not.
func (o Optional[V]) Or(fallback V) V {
	if o.Present {
		return o.Value
	}
	return fallback
}

// String formats the value, or returns "none".
func (o Optional[V]) String() string {
	if !o.Present {
		return "none"
	}
	return fmt.Sprint(o.Value)
}

// MarshalJSON implements [json.Marshaler].
func (o Optional[V]) MarshalJSON() ([]byte, error) {
	if !o.Present {
		return []byte("null"), nil
	}
	return json.Marshal(&o.Value)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (o *Optional[V]) UnmarshalJSON(data []byte) error {
	*o = Optional[V]{}
	if bytes.Equal(bytes.TrimSpace(data), []byte("null")) {
		return nil
	}
	o.Present = true
	return json.Unmarshal(data, &o.Value)
}

// optionalAt returns the Optional of a value that may be nil.
func optionalAt[V any](v types.Ptr) Optional[V] {
	if v == nil {
		return Optional[V]{}
	}
	return Optional[V]{*(*V)(v), true}
}

// unwrap is the inverse of optionalAt, for an Optional of type t.
func unwrap(t *types.Type, optional types.Ptr) types.Ptr {
	if !*types.As[bool](t.Field(optional, 1)) {
		return nil
	}
	return t.Field(optional, 0)
}
