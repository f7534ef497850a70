package queryable

import (
	"reflect"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A Kind says what the rows of a key are.
type Kind string

// The kinds of store.
const (
	KeyValue  Kind = "key-value"
	Versioned Kind = "versioned"
	Window    Kind = "window"
	List      Kind = "list"
	Map       Kind = "map"
)

// A Placement says which partitions have a key's rows.
type Placement int

// The placements.
const (
	Hashed     Placement = iota // the one that its hash gives
	Scattered                   // most likely that one, but a processor may write any key anywhere
	Replicated                  // each has them all
)

// A Store describes a store that the user has named.
type Store struct {
	Name      string
	Kind      Kind
	Placement Placement

	// Entry is the type of a Map's own keys.
	Key, Entry, Value reflect.Type

	// Hash gives the hash of a key, by which it is partitioned.
	Hash func(key any) uint32

	Values
}

// Values copy and encode values of one type.
type Values struct {
	Clone  func(any) any // nil unless the user has given one
	Encode func(any) ([]byte, error)
	Decode func([]byte) (any, error)
}

// ValuesOf returns the Values that use c and clone, which may be nil.
func ValuesOf[V any](c codec.Codec[V], clone func(V) V) Values {
	// An assertion fails for the nil of an interface type, and gives just that.
	values := Values{
		Encode: func(boxed any) ([]byte, error) {
			v, _ := boxed.(V)
			return c.Append(nil, v)
		},
		Decode: func(data []byte) (any, error) { return c.Decode(data) },
	}
	if clone != nil {
		values.Clone = func(boxed any) any {
			v, _ := boxed.(V)
			return clone(v)
		}
	}
	return values
}

// HashOf returns a [Store.Hash], which is safe for concurrent use.
func HashOf[K comparable](order typeinfo.Order[K]) func(any) uint32 {
	hasher := order.Hasher
	return func(key any) uint32 { return hasher()(key.(K)) }
}
