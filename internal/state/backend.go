package state

import "iter"

// A Backend receives the encoded rows of one task. It copies what it keeps.
// Only the task's goroutine calls it.
type Backend interface {
	Set(key, value []byte) error
	Delete(key []byte) error
	DeletePrefix(prefix []byte) error
}

// A Disk is a Backend that can be read, which lets the working set drop rows.
// Reads see every earlier write. The slices they hand out live only for the
// callback, which must not use the Disk.
type Disk interface {
	Backend

	// Get calls found with the key's value, if it has one.
	Get(key []byte, found func(value []byte)) error

	// Scan visits the keys in [from, to) until yield returns false. If group is not nil,
	// it is the [Set.Group] of all those keys.
	Scan(group, from, to []byte, reverse bool, yield func(key, value []byte) bool) error

	// Prefetch says which groups are about to be read, in order.
	Prefetch(groups iter.Seq[[]byte])
}
