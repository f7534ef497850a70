package state

import "github.com/millrace-streams/millrace/internal/types"

// An Expiry remembers which keys will have rows to discard, and roughly when,
// so that a key that is never written again is still cleaned. It is coarse to
// keep a busy key to one note for many writes.
type Expiry struct {
	due   *Segments
	step  int64
	batch keyBatch
}

// NewExpiry adds to set an Expiry for the named store, whose rows live for
// about span milliseconds.
func NewExpiry(set *Set, name string, key *types.Key, span int64) *Expiry {
	return &Expiry{due: NewSegments(set, KeysOnly(name+"/expiry", key), "expiry"), step: max(span/4, 1), batch: keyBatch{key: key}}
}

// Note asks for k to be visited once the cutoff has passed time.
func (x *Expiry) Note(k types.Ptr, time int64) { x.note(k, Add(Floor(time, x.step), x.step)) }

// note does not ask the Disk whether it has the note, since writing it again is cheaper.
func (x *Expiry) note(k types.Ptr, due int64) {
	m := x.due.Open(due)
	k = m.normal(k)
	if i, _ := m.table.Find(k); i < 0 || !m.table.header(i).Present {
		m.Put(k, types.Empty.Zero(), 0)
	}
}

// A Pruner discards what has expired in a store.
type Pruner struct {
	// Load gets the keys that Prune is about to.
	Load func(types.Column, types.Selection)

	// Prune is called for a key until it reports that it is done. It must not call Note.
	Prune func(k types.Ptr) (done bool)

	// Stop, which may be nil, is asked after each Prune whether to leave the rest for later.
	Stop func() bool
}

// Clear forgets every note, and reports whether there were any.
func (x *Expiry) Clear() (had bool) {
	for time := range x.due.Scan(Range{}) {
		x.due.Drop(time)
		had = true
	}
	return had
}

// Expire prunes the keys that were noted for times below cutoff, at most a quarter
// of the span late.
func (x *Expiry) Expire(cutoff int64, p *Pruner) {
	// The batches start small, so that little is put back where every call stops early.
	for size := int32(1); ; {
		time, m, ok := x.due.Seek(Bound{}, false)
		if !ok || time > cutoff {
			return
		}
		var left types.Selection
		var stopped bool
		if m.Drain(func(k types.Ptr, _ Row) bool {
			if x.batch.add(k); x.batch.len == size {
				left, stopped = x.prune(p)
				size = min(2*size, keysAhead)
			}
			return stopped
		}) {
			left, stopped = x.prune(p)
			x.due.Drop(time)
		}
		if stopped {
			// A segment takes no writes while it is drained, so these go in one before it.
			for _, i := range left {
				x.note(x.batch.keys.At(i), time-1)
			}
			x.batch.reset()
			return
		}
	}
}

// prune empties the batch, unless it has to stop. Then it returns the keys that are left.
func (x *Expiry) prune(p *Pruner) (left types.Selection, stopped bool) {
	if left = x.batch.rows(); len(left) > 1 {
		p.Load(x.batch.keys, left)
	}
	for len(left) > 0 {
		if p.Prune(x.batch.keys.At(left[0])) {
			left = left[1:]
		}
		if p.Stop != nil && p.Stop() {
			return left, true
		}
	}
	x.batch.reset()
	return nil, false
}
