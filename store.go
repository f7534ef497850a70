package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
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

	// TTL, unless it is zero, deletes a row once the watermark is that far past the row's
	// timestamp, and the delete goes downstream. An aggregate starts again with a record
	// that is TTL or more after the one before it, in event time.
	TTL time.Duration

	// DeleteEmpty deletes the row of a group that has no rows left. It is for the
	// aggregates of [Groups].
	DeleteEmpty bool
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
type TableStore[K comparable, V any] interface {
	declare(...typed[K, V]) declaration // The parameter only ties it to the types.
}

// A declaration is what the kinds of store have in common, without their types.
type declaration struct {
	name       string
	kind       queryable.Kind
	key, value *types.Type
	codec      types.Codec
	initial    udf.Func0

	clone             types.Cloner // may be nil
	customClone       bool         // it is the store's, and not the type's own
	noCache, onChange bool

	history time.Duration

	// An operator that applies one of these clears it before it claims the store.
	ttl         time.Duration
	deleteEmpty bool

	// merge and retention are those of a WindowStore.
	merge     udf.Func3
	retention time.Duration
}

func (s Store[K, V]) declare(...typed[K, V]) declaration {
	return declaration{
		name: s.Name, kind: queryable.KeyValue, key: types.Of[K](), value: types.Of[V](), codec: coding.Erase[V](s.Codec),
		initial: udf.Of0(s.Initial), clone: udf.Cloner(s.Clone), customClone: s.Clone != nil, noCache: s.NoCache, onChange: s.EmitOnChange,
		ttl: s.TTL, deleteEmpty: s.DeleteEmpty,
	}
}

func (s VersionedStore[K, V]) declare(...typed[K, V]) declaration {
	d := Store[K, V]{Name: s.Name, Codec: s.Codec, Initial: s.Initial, Clone: s.Clone}.declare()
	d.kind, d.history = queryable.Versioned, s.History
	return d
}

// claim checks the declaration and gives its store to s. inherited is the codec
// that the values came with, if any.
func (d declaration) claim(s *step, inherited types.Codec) table.Spec {
	versioned := d.kind == queryable.Versioned
	s.Stateful, s.clocked = true, s.clocked || versioned
	s.retention = s.millis("the store's Retention", d.retention, 0)
	s.checkName("the store's Name", d.name)
	d.refuseDeletion(s)
	s.graph.Claim(s.Node, d.name, "give each operator a store of its own")
	schema := schemaOf(s, d.name, d.key, d.value, d.codec, inherited)
	named := &queryable.Store{Name: d.name, Kind: d.kind, Key: schema.Key, Value: d.value, Codec: schema.Codec}
	if d.customClone {
		named.Clone = d.clone
	}
	s.graph.Serve(named)
	return table.Spec{
		Schema: schema, Named: named, NoCache: d.noCache, OnChange: d.onChange, TTL: s.Deletion.TTL,
		Versioned: versioned, History: s.millis("the store's History", d.history, 0),
	}
}

// cloner returns what copies an accumulator, or nil if it needs no copying.
func (d declaration) cloner(s *step) types.Cloner {
	if d.clone != nil {
		return d.clone
	}
	clone, err := d.value.Cloner()
	if err != nil {
		s.buildError("store %q: %w", d.name, err)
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

// A Range is the keys that a scan visits, in their natural order. Structs are
// ordered field by field. The zero Range is every key, ascending.
type Range[K comparable] struct {
	// From and To are the lowest and the highest key. An absent one is no limit.
	From, To Optional[K]

	// ExcludeTo leaves To itself out.
	ExcludeTo bool

	// Reverse visits the keys from the highest to the lowest.
	Reverse bool
}

// Between returns the Range from one key to another, with both.
func Between[K comparable](from, to K) Range[K] { return Range[K]{From: Some(from), To: Some(to)} }

// Prefix returns the Range of the keys that start with prefix.
func Prefix[K ~string](prefix K) Range[K] {
	for i := len(prefix) - 1; i >= 0; i-- {
		if last := prefix[i]; last != 0xff {
			return Range[K]{From: Some(prefix), To: Some(prefix[:i] + K([]byte{last + 1})), ExcludeTo: true}
		}
	}
	return Range[K]{From: Some(prefix)}
}

// Reversed returns the same keys in the other order.
func (r Range[K]) Reversed() Range[K] {
	r.Reverse = !r.Reverse
	return r
}

// boundsOf returns r as stores take it, with its keys in memory of their own.
func boundsOf[K comparable](r Range[K]) state.Range {
	bounds := state.Range{Reverse: r.Reverse}
	if r.From.Present {
		bounds.Low = state.AtKey(types.Ptr(new(r.From.Value)))
	}
	if r.To.Present {
		bounds.High = state.AtKey(types.Ptr(new(r.To.Value)))
		bounds.High.Excluded = r.ExcludeTo
	}
	return bounds
}
