package millrace

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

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
