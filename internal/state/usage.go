package state

import "golang.org/x/sys/cpu"

// useCounts counts the uses of a store. Those of different tasks are made one
// after the other, and must not share a cache line.
type useCounts struct {
	hits, misses, writes int64
	_                    cpu.CacheLinePad
}

// Usage describes a store. local.StoreStats documents it.
type Usage struct {
	Name                 string
	Rows, Bytes          int64
	Hits, Misses, Writes int64
}

// Usage describes each store. Like [Set.EnforceBudget], it runs between batches.
func (s *Set) Usage() []Usage {
	s.describing = true
	defer func() { s.describing = false }()
	usage := make([]Usage, len(s.stores))
	for i, st := range s.stores {
		rows, bytes := st.measure()
		t := s.allUseCounts[i]
		usage[i] = Usage{Name: s.infos[i].Name, Rows: int64(rows), Bytes: bytes, Hits: t.hits, Misses: t.misses, Writes: t.writes}
	}
	return usage
}

// sampling reports whether measure should sample a value. That takes time, so
// with no budget to keep it is done only for Usage.
func (s *Set) sampling() bool { return s.bounded() || s.describing }

// ResetUsage starts the counts of uses again, since a restore is no use.
func (s *Set) ResetUsage() {
	for _, t := range s.allUseCounts {
		*t = useCounts{}
	}
}
