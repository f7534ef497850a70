package millrace

import (
	"fmt"
	"iter"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A StoreHandle is a [Processor]'s way to its partition of a [Store].
type StoreHandle[K comparable, V any] struct{ handle handle[storePart[K, V]] }

type storePart[K comparable, V any] struct {
	*op.UserStore[K, V]
	unowned   op.UnownedWrites[K]
	broadcast bool
}

// UseStore gives p a store. A partition sees only the rows that it has put itself.
// Their keys need not be the processor's; see [OwnedBy].
func UseStore[K, K2 comparable, V any](p *Processor[K], store Store[K2, V], options ...StoreOption[K2, K]) StoreHandle[K2, V] {
	st := p.declare("UseStore")
	spec := copying(st, store.declare())
	unowned := ownRows(st, &spec.Order, spec.Named, options)
	return StoreHandle[K2, V]{addPart(p, st, func(keys *op.Keys[K]) *storePart[K2, V] {
		return &storePart[K2, V]{UserStore: op.NewUserStore(keys.Op, spec, "key-value"), unowned: unowned(keys)}
	})}
}

// UseBroadcastStore gives p a store of which every partition has the same copy.
// Only the functions of [OnBroadcast] may write to it. Partitions may get the
// records of different source partitions in different orders.
func UseBroadcastStore[K, K2 comparable, V any](p *Processor[K], store Store[K2, V]) StoreHandle[K2, V] {
	st := p.declare("UseBroadcastStore")
	spec := copying(st, store.declare())
	spec.Named.Placement = queryable.Replicated
	p.unkeyed += len(st.Stores)
	return StoreHandle[K2, V]{addPart(p, st, func(keys *op.Keys[K]) *storePart[K2, V] {
		return &storePart[K2, V]{UserStore: op.NewUserStore(keys.Op, spec, state.KindBroadcast), broadcast: true}
	})}
}

// copying claims a store that copies its values on their way in and out.
func copying[K comparable, V any](st *step, store declaration[K, V]) op.Spec[K, V] {
	spec := store.claim(st, nil)
	spec.Clone = store.cloner(st)
	return spec
}

// A StoreOption can be given to a store with keys K2 of a processor with keys K.
// [OwnedBy] makes one.
type StoreOption[K2, K comparable] struct{ owner func(K2) K }

// OwnedBy says which of the processor's keys a row belongs to, such as the user
// in a key of a user and an item. By default a row belongs to its own key.
//
// When a savepoint changes the partition count, each row follows its owner. The
// change is refused if a record or timer has ever put a row that was not its own.
func OwnedBy[K2, K comparable](owner func(K2) K) StoreOption[K2, K] { return StoreOption[K2, K]{owner} }

// ownRows makes a store's order partition rows by their owners, and returns what
// watches the writes in one task.
func ownRows[K, K2 comparable](st *step, order *types.Order[K2], store *queryable.Store, options []StoreOption[K2, K]) func(*op.Keys[K]) op.UnownedWrites[K2] {
	owner, _ := any(func(k K) K { return k }).(func(K2) K)
	for _, option := range options {
		st.need(option.owner != nil, "the function of OwnedBy")
		owner = option.owner
		order.Hasher = types.HasherBy(orderOf[K](st), owner)
	}
	store.Placement, store.Hash = queryable.Scattered, queryable.HashOf(*order)
	return func(keys *op.Keys[K]) op.UnownedWrites[K2] {
		return op.NewUnownedWrites(keys.Processor, store.Name, func(k K2) bool { return owner != nil && keys.Owns(owner(k)) })
	}
}

// Get returns a copy of a key's value.
func (h StoreHandle[K, V]) Get(c Context, key K) Optional[V] {
	return Optional[V](h.handle.in(c).Get(key))
}

// Put makes a copy of v the key's value.
func (h StoreHandle[K, V]) Put(c Context, key K, v V) {
	s := h.writable(c)
	if !s.broadcast {
		s.unowned.Note(key)
	}
	s.Put(key, v, c.time)
}

// Delete removes a key's value, if it has one.
func (h StoreHandle[K, V]) Delete(c Context, key K) { h.writable(c).Delete(key, c.time) }

func (h StoreHandle[K, V]) writable(c Context) *storePart[K, V] {
	s := h.handle.in(c)
	if s.broadcast && c.run.Scope != op.Broadcast {
		panic(fmt.Errorf("the broadcast store %q would differ between partitions; write to it only in a function of OnBroadcast", s.Name))
	}
	return s
}

// All is [StoreHandle.Scan] for every key.
func (h StoreHandle[K, V]) All(c Context) iter.Seq2[K, V] { return h.Scan(c, Range[K]{}) }

// Scan visits the rows of a Range. The loop may put and delete, and sees what it
// has done to the keys that it has yet to reach.
func (h StoreHandle[K, V]) Scan(c Context, keys Range[K]) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		s := h.handle.in(c)
		s.Scan(keys.bounds(s.Order.Normalize), yield)
	}
}
