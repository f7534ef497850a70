package state

import (
	"iter"

	"github.com/millrace-streams/millrace/internal/types"
)

// Among returns the KeyScan of some keys, which may repeat and be in any order.
func Among(key *types.Key, keys []types.Ptr) KeyScan {
	var sorted list[struct{}]
	order := &Order{Key: key}
	for _, k := range keys {
		sorted.put(order, ByKey(k))
	}
	seek := func(from Bound, reverse bool) (s SortKey, _ struct{}, ok bool) {
		if e := sorted.seek(order, from, reverse); e != nil {
			s, ok = e.key, true
		}
		return s, struct{}{}, ok
	}
	return func(r Range) iter.Seq[types.Ptr] {
		return func(yield func(types.Ptr) bool) {
			walk(r, order, seek, func(s SortKey, _ struct{}) bool { return yield(s.Key) })
		}
	}
}
