package process

import (
	"fmt"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A copier copies each value on its way into a store and on its way out. The working
// set keeps decoded values for as long as memory allows, so without that a change in
// place would last on one backend and be lost on the other.
type copier struct {
	table.Spec
	scratch types.Ptr
}

func newCopier(spec table.Spec) copier { return copier{spec, spec.Value.New()} }

// own turns a shallow copy into a deep one, in place.
func (c *copier) own(v types.Ptr) types.Ptr {
	if c.Clone != nil {
		c.Clone(v)
	}
	return v
}

// lend returns a value that may be absent, for the user to take a shallow copy of
// before the store is next used.
func (c *copier) lend(v types.Ptr) types.Ptr {
	if c.Clone == nil || v == nil {
		return v
	}
	return c.Copy(c.scratch, v)
}

// Owned says how a processor keeps a store whose keys need not be its own.
type Owned struct {
	table.Spec

	// Owner gives the processor's key that a row belongs to. It is nil if that is unknown.
	Owner udf.Func1
}

// unownedWrites notes whether a processor has written a row of a store that its call
// does not own. If not, a savepoint can redistribute the rows by their keys.
type unownedWrites struct {
	p       *Processor
	owner   udf.Func1
	scratch types.Ptr
	seen    *int64
}

func newUnownedWrites(p *Processor, spec Owned) *unownedWrites {
	return &unownedWrites{p, spec.Owner, p.Key.New(), p.State.Scalar(state.UnownedScalar(spec.Name), 0)}
}

func (u *unownedWrites) note(k types.Ptr) {
	if *u.seen == 0 && u.owner != nil {
		if u.owner(u.scratch, k); u.p.owns(u.scratch) {
			return
		}
	}
	*u.seen = 1
}

// A Store is a key-value store of a processor.
type Store struct {
	copier
	p        *Processor
	rows     *state.Map
	loader   *loader
	notifier table.Notifier
	unowned  *unownedWrites // nil for a broadcast store

	writes int
	last   types.Ptr // the key of the last write
}

// NewStore adds a Store to p.
func NewStore(p *Processor, spec Owned) *Store {
	s := newStore(p, spec.Spec, state.KeyValueKind)
	s.unowned = newUnownedWrites(p, spec)
	return s
}

// NewBroadcastStore adds a Store that only calls with the scope [Broadcast] may change.
func NewBroadcastStore(p *Processor, spec table.Spec) *Store {
	return newStore(p, spec, state.KindBroadcast)
}

func newStore(p *Processor, spec table.Spec, kind string) *Store {
	rows := state.NewMap(p.State, spec.Schema, kind)
	return &Store{copier: newCopier(spec), p: p, rows: rows, loader: p.addLoader(rows, spec.Key), notifier: table.ServeMap(p.Op, rows), last: spec.Key.New()}
}

// Get returns the value of k, or nil.
func (s *Store) Get(k types.Ptr) types.Ptr {
	s.loader.read(k)
	return s.lend(s.rows.Get(k).Value)
}

func (s *Store) beginWrite(k types.Ptr) {
	if s.unowned == nil && s.p.Scope != Broadcast {
		panic(fmt.Errorf("the broadcast store %q would differ between partitions; write to it only in a function of OnBroadcast", s.Name))
	}
	s.writes++
	s.Key.Copy(s.last, k)
}

// Put sets the value of k.
func (s *Store) Put(k, v types.Ptr, time int64) {
	if s.beginWrite(k); s.unowned != nil {
		s.unowned.note(k)
	}
	if s.rows.Put(k, s.own(v), time); s.notifier.Watched(k) {
		s.notifier.Changed(queryable.Row{Value: s.Value.Any(v), Time: time})
	}
}

// Delete removes the value of k.
func (s *Store) Delete(k types.Ptr, time int64) {
	if s.beginWrite(k); s.notifier.Watched(k) && s.rows.Get(k).Value != nil {
		s.notifier.Changed(queryable.Row{Time: time, Deleted: true})
	}
	s.rows.Delete(k)
}

// Scan visits the rows of a Range. The loop sees its own writes.
func (s *Store) Scan(r state.Range, yield func(k, v types.Ptr) bool) {
	normalizeRange(s.Key, r)
	for again := true; again; {
		again = false
		for k, row := range s.rows.Scan(r) {
			before := s.writes
			if !yield(k, s.own(row.Value)) {
				return
			}
			// A scan of the disk reads ahead, and would miss a write to another key.
			if n := s.writes - before; n > 1 || n == 1 && !s.Key.Equal(s.last, k) {
				if again = true; r.Reverse {
					r.High = state.PastKey(k)
				} else {
					r.Low = state.PastKey(k)
				}
				break
			}
		}
	}
}
