package process

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// Keyed says how a processor keeps state that belongs to the key of each call.
type Keyed struct {
	table.Spec
	TTL TTL
}

// A Value is one value or accumulator for each key.
type Value struct {
	copier
	p        *Processor
	rows     *state.Map
	loader   *loader
	life     *lifetime
	notifier table.Notifier
	fold     *table.Fold
}

// NewValue adds a Value to a processor.
func NewValue(p *Processor, spec Keyed) *Value {
	rows := state.NewMap(p.State, spec.Schema, spec.TTL.kind("keyed value"))
	p.expose(spec.Name, Contents{Kind: OfValues, Key: spec.Key, Value: spec.Value, Each: func(visit func(Item)) {
		for k, row := range rows.All() {
			visit(Item{Key: k, Value: row.Value})
		}
	}})
	life := newLifetime(p, spec.TTL, spec.Name, spec.Key, rows.Load, func(k types.Ptr, cutoff int64) {
		if row := rows.Get(k); row.Value != nil && row.Time <= cutoff {
			rows.Delete(k)
		}
	})
	notifier := table.Serve(p.Op, spec.Schema, rows.Keys, func(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
		if row := rows.Get(k); row.Value != nil && !life.hides(row.Time, f.Now) {
			yield(queryable.Row{Value: spec.Value.Any(row.Value), Time: state.MinTime})
		}
	})
	return &Value{copier: newCopier(spec.Spec), p: p, rows: rows, loader: p.addKeyed(rows), life: life, notifier: notifier}
}

// NewAccumulator adds a Value that can be added to.
func NewAccumulator(p *Processor, spec Keyed, fold table.Fold) *Value {
	s := NewValue(p, spec)
	s.fold = fold.InTask(p.Op)
	return s
}

// Get returns the current key's value, or nil.
func (s *Value) Get() types.Ptr {
	k := s.p.current(s.Name)
	s.loader.reads++
	row := s.rows.Get(k)
	if row.Value == nil || s.life.expired(row.Time) {
		return nil
	}
	if s.life.refreshes(row.Time) {
		s.rows.Put(k, row.Value, s.life.stamp(k))
	}
	return s.lend(row.Value)
}

// Set sets the current key's value.
func (s *Value) Set(v types.Ptr) {
	k := s.p.current(s.Name)
	if s.rows.Put(k, s.own(v), s.life.stamp(k)); s.notifier.Watched(k) {
		s.notify(v)
	}
}

// Clear removes the current key's value.
func (s *Value) Clear() {
	k := s.p.current(s.Name)
	if s.notifier.Watched(k) && s.rows.Get(k).Value != nil {
		s.notify(nil)
	}
	s.rows.Delete(k)
}

// Add folds v into the current key's accumulator, in place. It panics if the fold does.
func (s *Value) Add(v types.Ptr) {
	k := s.p.current(s.Name)
	s.loader.reads++
	if ref := s.rows.Ref(k); ref.Present && !s.life.expired(ref.Time) {
		s.rows.Save(ref)
		s.apply(k, ref.Value, true, v)
		ref.Time = max(ref.Time, s.life.stamp(k))
	} else {
		s.rows.Release(ref)
		s.Value.Clear(s.scratch)
		s.apply(k, s.scratch, false, v)
		s.rows.Put(k, s.scratch, s.life.stamp(k))
	}
	if s.notifier.Watched(k) {
		s.notify(s.rows.Get(k).Value)
	}
}

func (s *Value) apply(k, acc types.Ptr, present bool, v types.Ptr) {
	if err := s.fold.Apply(k, table.Slot{}, acc, present, v); err != nil {
		panic(err)
	}
}

func (s *Value) notify(v types.Ptr) {
	s.notifier.Changed(queryable.Row{Value: s.notifier.Value(v), Time: state.MinTime, Deleted: v == nil})
}
