package process

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// Versions is a versioned store of a processor.
type Versions struct {
	copier
	p       *Processor
	rows    *table.Versions
	loader  *loader
	unowned *unownedWrites
}

// NewVersions adds Versions to p.
func NewVersions(p *Processor, spec Owned) *Versions {
	spec.Watermarked = p.Watermarked
	rows := table.OpenVersions(p.Op, spec.Spec)
	return &Versions{newCopier(spec.Spec), p, rows, p.addLoader(rows, spec.Key), newUnownedWrites(p, spec)}
}

// Put is [state.Versioned.Put], and counts a write that is too old as dropped.
func (s *Versions) Put(k, v types.Ptr, at int64) (next int64, ok bool) {
	if v != nil {
		s.own(v)
	}
	s.unowned.note(k)
	s.loader.read(k)
	if next, ok = s.rows.Put(k, v, at, s.p.Horizon); !ok {
		s.p.Counts.Dropped++
	}
	return next, ok
}

// AsOf returns the version of k that is valid at a time. Its Value is nil if there is none.
func (s *Versions) AsOf(k types.Ptr, at int64) state.Version {
	s.loader.read(k)
	for v := range s.rows.Versions(k, at, at, false) {
		v.Value = s.lend(v.Value)
		return v
	}
	return state.Version{}
}

// Scan visits the versions of some keys that are valid at any time from first to last.
func (s *Versions) Scan(keys state.Range, first, last int64, yield func(k types.Ptr, v state.Version) bool) {
	if first > last {
		return
	}
	normalizeRange(s.Key, keys)
	for k := range s.rows.Keys(keys) {
		for v := range s.rows.Versions(k, first, last, keys.Reverse) {
			if v.Value = s.lend(v.Value); !yield(k, v) {
				return
			}
		}
	}
}
