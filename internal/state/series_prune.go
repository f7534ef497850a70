package state

import "github.com/millrace-streams/millrace/internal/types"

// pruneRows is the most rows that one call of [Series.Prune] deletes.
const pruneRows = 256

// Prune deletes some of the rows of k that have times below limit, oldest first, and
// reports whether that was all of them. It brings none into memory, and passes those
// that were there to free. The last of them stays if spare, which may be nil, says so.
func (s *Series[V]) Prune(k types.Ptr, limit int64, spare func(V) bool, free func(V)) (done bool) {
	k = s.keys.normal(k)
	i, hash := s.keys.Find(k)
	var o *Sorted[V]
	switch {
	case i >= 0:
		o = s.at(i)
	case s.partial:
		o = s.reset(s.passing, k)
	default:
		return true
	}
	if s.pruning = nil; !o.partial || s.pruneDisk(o, limit, spare) {
		return o.pruneMemory(limit, spare, free)
	}
	// The key stays in the table until it is done, for the sake of its floor.
	if i < 0 {
		i = s.insert(k, hash)
		s.at(i).floor = o.floor
	}
	s.pruning = s.at(i)
	return false
}

// Clearable reports whether the Series is on a Disk, and no Journal needs to be told of each row.
func (s *Series[V]) Clearable() bool { return s.set.disk != nil && s.set.journal == nil }

// Clear deletes all the rows of a Series that is [Series.Clearable], with one write.
func (s *Series[V]) Clear() {
	s.check(s.set.disk.DeletePrefix(s.prefix))
	s.wrote()
	s.unflushed, s.changes = nil, 0
	s.forgetAll()
	s.partial = false
}

// pruneDisk is [Series.Prune] for the rows beyond the edge, which it reads in one scan.
func (s *Series[V]) pruneDisk(o *Sorted[V], limit int64, spare func(V) bool) (done bool) {
	end := SortKey{Time: limit, Seq: MinTime}
	if !s.Order.Seq {
		end.Seq = 0
	}
	toEdge := o.edge.Set && o.edge.Time < limit
	if toEdge {
		end = o.edge.SortKey
	}
	if o.size > 0 && o.rows.end(false).key.Time < limit {
		spare = nil // The last is in memory.
	}
	r, _ := o.aboveFloor(Range{High: Past(end)})
	s.expired = s.expired[:0]
	o.scan(&o.Order, r, func(at SortKey, value []byte) bool {
		if s.expired = append(s.expired, at); spare != nil {
			s.encoded = append(s.encoded[:0], value...)
		}
		return len(s.expired) <= pruneRows
	})
	expired := s.expired
	done = len(expired) <= pruneRows
	if last := len(expired) - 1; !done || last >= 0 && spare != nil && spare(o.decode(&o.space, s.encoded)) {
		expired, end, toEdge = expired[:last], expired[last], false
	}
	for _, at := range expired {
		o.deleteThrough(at)
	}
	if o.partial = !toEdge; !done || o != s.passing && len(expired) > 0 {
		o.setFloor(end)
	}
	return done
}

func (o *Sorted[V]) pruneMemory(limit int64, spare func(V) bool, free func(V)) (done bool) {
	for range pruneRows {
		first := o.rows.end(false)
		if first == nil || first.key.Time >= limit {
			return true
		}
		if spare != nil {
			next := o.rows.seek(&o.Order, Past(first.key), false)
			if (next == nil || next.key.Time >= limit) && spare(first.row.value) {
				return true
			}
		}
		v := first.row.value
		o.deleteAt(0, 0)
		free(v)
	}
	return false
}
