package state

import (
	"errors"
	"strings"
)

// Hasher returns the function that gives, for the key of one of a store's rows,
// the hash of the record key that the row belongs to. That is how saved rows
// find their task when the partition count has changed.
func (s *Set) Hasher(id uint32) func(row []byte) uint32 {
	st, skip := s.byID(id), len(Prefix(id))
	return func(row []byte) uint32 { return st.owner(row[skip:]) }
}

// partitionOf hashes the user's key in the start of a row's key.
func (sp *space) partitionOf(order *Order, key []byte) uint32 {
	if order.Key == nil {
		sp.check(errors.New("its rows have no keys, and cannot be shared out among partitions"))
	}
	s, _ := sp.decodeKey(order, key)
	return order.Key.PartitionIn(sp.set.KeyFormat, s.Key)
}

func (m *Map) owner(key []byte) uint32       { return m.partitionOf(&m.order, key) }
func (q *Queue[V]) owner(key []byte) uint32  { return q.partitionOf(&q.Order, key) }
func (s *Series[V]) owner(key []byte) uint32 { return s.partitionOf(&s.keys.order, key) }

func (s *Segments) owner(key []byte) uint32 {
	return s.partitionOf(&Order{Time: true, Key: s.typ.Key}, key)
}

// The kinds of store whose rows belong to no key, and where each row goes when
// the partition count has changed. Rows of two tasks have one key only in a
// broadcast store, whose copies are alike.
const (
	KindBroadcast = "broadcast"  // a task takes one saved copy
	KindSplit     = "split list" // each row goes to one task, in turn
	KindUnion     = "union list" // each row goes to every task
)

const replicaSuffix = "/replica"

// Replica returns the name of a store of any kind whose rows are not shared
// among tasks by key. Every task that has it, in whichever stage, holds all the
// same rows at a checkpoint, so any saved copy can fill any other.
func Replica(name string) string { return name + replicaSuffix }

// IsReplica reports whether a store is a [Replica] or an inner part of one.
func IsReplica(name string) bool { return strings.Contains(name+"/", replicaSuffix+"/") }

// UnownedScalar returns the name of the scalar that is 1 if a store has had a row
// whose key does not say which task owns it. It is the same for the inner parts.
func UnownedScalar(store string) string {
	owner, _, _ := strings.Cut(store, "/")
	return owner + "/strays"
}
