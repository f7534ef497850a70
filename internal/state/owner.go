package state

import (
	"fmt"
	"strings"

	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// Hasher returns the function that gives, for the key of one of a store's rows,
// the hash of the record key that the row belongs to. That is how saved rows
// find their task when the partition count has changed.
func (s *Set) Hasher(id uint32) func(row []byte) uint32 {
	hash, skip := s.byID(id).hasher(), len(Prefix(id))
	return func(row []byte) uint32 { return hash(row[skip:]) }
}

func leadingHasher[K comparable](sp *space, order *typeinfo.Order[K]) func([]byte) uint32 {
	if order.Hasher == nil {
		sp.check(fmt.Errorf("its rows, with keys of type %T, cannot be shared out among partitions", *new(K)))
	}
	hash := order.Hasher()
	return func(key []byte) uint32 {
		k, _ := decodeKey(sp, order, key)
		return hash(k)
	}
}

func (m *Map[K, V]) hasher() func([]byte) uint32 { return leadingHasher(&m.space, &m.Order) }

func (q *Queue[S, V]) hasher() func([]byte) uint32 { return leadingHasher(&q.space, &q.Order) }

func (s *Series[K, S, V]) hasher() func([]byte) uint32 { return leadingHasher(&s.space, &s.order) }

func (s *Segments[K, V]) hasher() func([]byte) uint32 {
	order := TimedOrder(s.typ.Order)
	return leadingHasher(&s.space, &order)
}

// The kinds of store whose rows belong to no key, and where each row goes when
// the partition count has changed. Rows of two tasks have one key only in a
// broadcast store, whose copies are alike.
const (
	KindBroadcast = "broadcast"  // a task takes one saved copy
	KindSplit     = "split list" // each row goes to one task, in turn
	KindUnion     = "union list" // each row goes to every task
)

// UnownedScalar returns the name of the scalar that is 1 if a store has had a row
// whose key does not say which task owns it. It is the same for the inner parts.
func UnownedScalar(store string) string {
	owner, _, _ := strings.Cut(store, "/")
	return owner + "/strays"
}
