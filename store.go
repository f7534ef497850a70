package millrace

import (
	"reflect"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A Store keeps one value for each key. State is saved and found again by the
// store's Name, wherever in the topology the store is used.
type Store[K comparable, V any] struct {
	// Name is up to 200 ASCII letters, digits, dots, underscores and hyphens. One
	// operator may use it.
	Name string

	// Codec replaces [codec.State].
	Codec codec.Codec[V]

	// Initial returns a key's accumulator before its first record, for the
	// Aggregate functions and cogroups. The default is the zero V.
	Initial func() V

	// Clone copies an accumulator when it is emitted or looked up, so that later
	// changes in place cannot reach the copy. The default is a deep copy.
	Clone func(V) V

	// NoCache turns the record cache off for this store, so that every update is
	// emitted.
	NoCache bool

	// EmitOnChange leaves out an update whose value encodes as the last one
	// emitted for its key did, and a delete of a row that is not there.
	EmitOnChange bool
}

// A VersionedStore keeps each key's values over time, so that a join can look
// one up as of a record's timestamp. A version is valid until the next one, and
// a write that arrives out of order does not replace a newer value.
type VersionedStore[K comparable, V any] struct {
	Name string

	// History is how far behind the store's clock a write is accepted and a
	// lookup finds old versions. A key's newest value never expires. The clock is
	// the highest timestamp in the partition, but no later than its watermark or
	// any record that a waiting join still has to look up.
	History time.Duration

	// Codec, Initial and Clone are as in a [Store].
	Codec   codec.Codec[V]
	Initial func() V
	Clone   func(V) V
}

// A Version is a value of a [VersionedStore], valid from ValidFrom up to but not
// including ValidTo, which a key's newest version does not have.
type Version[V any] struct {
	Value     V                   `json:"value"`
	ValidFrom time.Time           `json:"validFrom"`
	ValidTo   Optional[time.Time] `json:"validTo"`
}

// A TableStore is a [Store] or a [VersionedStore].
type TableStore[K comparable, V any] interface{ declare() declaration[K, V] }

// A declaration is what the kinds of store have in common.
type declaration[K comparable, V any] struct {
	Store[K, V]
	kind      queryable.Kind
	versioned bool
	history   time.Duration
	factory   op.TableFactory[K, V]

	// merge and retention are those of a WindowStore.
	merge     func(K, V, V) V
	retention time.Duration
}

func (s Store[K, V]) declare() declaration[K, V] {
	return declaration[K, V]{Store: s, kind: queryable.KeyValue, factory: op.NewPlainTable[K, V]}
}

func (s VersionedStore[K, V]) declare() declaration[K, V] {
	return declaration[K, V]{
		Store: Store[K, V]{Name: s.Name, Codec: s.Codec, Initial: s.Initial, Clone: s.Clone},
		kind:  queryable.Versioned, versioned: true, history: s.History, factory: op.NewVersionedTable[K, V],
	}
}

// claim checks the declaration and gives its store to s. inherited is the codec
// that the values came with, if any.
func (d declaration[K, V]) claim(s *step, inherited codec.Codec[V]) op.Spec[K, V] {
	s.Stateful, s.clocked = true, s.clocked || d.versioned
	s.retention = s.millis("the store's Retention", d.retention, 0)
	s.checkName("the store's Name", d.Name)
	s.graph.Claim(s.Node, d.Name, "give each operator a store of its own")
	schema := schemaOf[K, V](s, d.Name, d.Codec, inherited)
	named := &queryable.Store{
		Name: d.Name, Kind: d.kind, Key: reflect.TypeFor[K](), Value: reflect.TypeFor[V](),
		Hash: queryable.HashOf(schema.Order), Values: queryable.ValuesOf(schema.Codec, d.Clone),
	}
	s.graph.Serve(named)
	return op.Spec[K, V]{
		Schema:       schema,
		Named:        named,
		TableFactory: d.factory,
		NoCache:      d.NoCache,
		OnChange:     d.EmitOnChange,
		Versioned:    d.versioned,
		History:      s.millis("the store's History", d.history, 0),
	}
}

// cloner returns what copies an accumulator, or nil if it needs no copying.
func (d declaration[K, V]) cloner(s *step) func(V) V {
	if d.Clone != nil {
		return d.Clone
	}
	clone, err := typeinfo.Cloner[V]()
	if err != nil {
		s.buildError("store %q: %w", d.Name, err)
	}
	return clone
}

// ownStore names a store that s needs for itself: by the operator's name if it
// has one, and else by derived.
func (s *step) ownStore(derived string) string {
	name := derived
	if s.Derived = s.Kind; s.Name != "" {
		s.checkName("the operator's name", s.Name)
		name, s.Derived = s.Name, ""
	}
	s.graph.Claim(s.Node, name, "give this operator a name of its own with millrace.Named")
	return name
}
