package state

import "github.com/millrace-streams/millrace/internal/types"

// An Expiry remembers which keys will have rows to discard, and roughly when,
// so that a key that is never written again is still cleaned. It is coarse to
// keep a busy key to one note for many writes.
type Expiry struct {
	due  *Segments
	step int64
}

// NewExpiry adds to set an Expiry for the named store, whose rows live for
// about span milliseconds.
func NewExpiry(set *Set, name string, key *types.Key, span int64) *Expiry {
	return &Expiry{due: NewSegments(set, KeysOnly(name+"/expiry", key), "expiry"), step: max(span/4, 1)}
}

// Note asks for k to be visited once the cutoff has passed time.
func (x *Expiry) Note(k types.Ptr, time int64) {
	m := x.due.Open(Add(Floor(time, x.step), x.step))
	if r := m.Ref(k); !r.Present {
		m.Save(r)
	}
}

// Expire visits keys that were noted for times below cutoff, at most a quarter
// of the span late. The visit must not call Note. If stop, which may be nil, returns
// true after a visit, the rest are left for the next call.
func (x *Expiry) Expire(cutoff int64, visit func(k types.Ptr), stop func() bool) {
	for {
		time, m, ok := x.due.Seek(Bound{}, false)
		if !ok || time > cutoff {
			return
		}
		if !m.Drain(func(k types.Ptr, _ Row) bool {
			visit(k)
			return stop != nil && stop()
		}) {
			return
		}
		x.due.Drop(time)
	}
}
