package state

import "github.com/millrace-streams/millrace/internal/typeinfo"

// An Expiry remembers which keys will have rows to discard, and roughly when,
// so that a key that is never written again is still cleaned. It is coarse to
// keep a busy key to one note for many writes.
type Expiry[K comparable] struct {
	due  *Segments[K, struct{}]
	step int64
}

// NewExpiry adds to set an Expiry for the named store, whose rows live for
// about span milliseconds.
func NewExpiry[K comparable](set *Set, name string, order typeinfo.Order[K], span int64) *Expiry[K] {
	schema := Schema[K, struct{}]{Name: name + "/expiry", Order: order, Codec: Nothing{}}
	return &Expiry[K]{due: NewSegments(set, schema, "expiry"), step: max(span/4, 1)}
}

// Note asks for k to be visited once the cutoff has passed time.
func (x *Expiry[K]) Note(k K, time int64) {
	m := x.due.Open(Add(Floor(time, x.step), x.step))
	if r := m.Ref(k); !r.Present {
		m.Save(r)
	}
}

// Expire visits keys that were noted for times below cutoff, at most a quarter
// of the span late. The visit must not call Note. If stop, which may be nil, returns
// true after a visit, the rest are left for the next call.
func (x *Expiry[K]) Expire(cutoff int64, visit func(K), stop func() bool) {
	for {
		time, m, ok := x.due.Seek(Bound[int64]{}, false)
		if !ok || time > cutoff {
			return
		}
		if !m.Drain(func(k K, _ Row[struct{}]) bool {
			visit(k)
			return stop != nil && stop()
		}) {
			return
		}
		x.due.Drop(time)
	}
}
