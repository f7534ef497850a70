package queryable

import "github.com/millrace-streams/millrace/internal/types"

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
	Key, Entry *types.Key

	Value *types.Type
	Codec types.Codec
	Clone types.Cloner // nil unless the user has given one
}
