package state

import (
	"iter"

	"github.com/millrace-streams/millrace/internal/types"
)

// A KeyScan visits the keys that a store has in a Range, in order. The caller may keep them.
type KeyScan = func(Range) iter.Seq[types.Ptr]

// FirstKey returns the first key that a KeyScan visits, or nil.
func FirstKey(keys KeyScan, r Range) types.Ptr {
	for k := range keys(r) {
		return k
	}
	return nil
}

// Union returns the KeyScan of the keys that are in any of several others, once each.
func Union(key *types.Key, scans ...KeyScan) KeyScan {
	return func(r Range) iter.Seq[types.Ptr] {
		return func(yield func(types.Ptr) bool) {
			heads := make([]types.Ptr, len(scans))
			for i, keys := range scans {
				heads[i] = FirstKey(keys, r)
			}
			for {
				var next types.Ptr
				for _, head := range heads {
					if head != nil && (next == nil || (key.Compare(head, next) < 0) != r.Reverse) {
						next = head
					}
				}
				if next == nil || !yield(next) {
					return
				}
				start, _ := r.ends()
				*start = PastKey(next)
				for i, keys := range scans {
					if heads[i] != nil && key.Equal(heads[i], next) {
						heads[i] = FirstKey(keys, r)
					}
				}
			}
		}
	}
}

// Among returns the KeyScan of some keys, which may repeat and be in any order.
func Among(key *types.Key, keys []types.Ptr) KeyScan {
	var sorted list[struct{}]
	order := &Order{Key: key}
	for _, k := range keys {
		sorted.put(order, ByKey(k))
	}
	seek := func(from Bound, reverse bool) (s SortKey, row struct{}, ok bool) {
		if e := sorted.seek(order, from, reverse); e != nil {
			return e.key, e.row, true
		}
		return s, row, false
	}
	return func(r Range) iter.Seq[types.Ptr] {
		return func(yield func(types.Ptr) bool) {
			walk(r, order, seek, func(s SortKey, _ struct{}) bool { return yield(s.Key) })
		}
	}
}
