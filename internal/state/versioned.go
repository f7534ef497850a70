package state

import "iter"

// A Versioned store keeps each key's values over time. A version is valid from
// its timestamp until the next version's, and a tombstone is a version too.
//
// The store's clock is its highest timestamp, kept back by any limits. Writes
// older than the clock minus the history are rejected, and reads there see only
// a key's newest version.
type Versioned[K comparable, V any] struct {
	rows    *Series[K, int64, Maybe[V]]
	expiry  *Expiry[K]
	history int64

	highest, clock *int64
	limits         []*int64

	// Pause, if not nil, is asked after each key that expires. If it returns true,
	// the rest are left for [Versioned.Expire]. No lookup can reach them meanwhile.
	Pause func() bool
}

// A Version is a value and the time over which it is valid. To is [End] for a
// key's newest version.
type Version[V any] struct {
	Value    V
	From, To int64
}

// NewVersioned adds a Versioned store to set.
func NewVersioned[K comparable, V any](set *Set, schema Schema[K, V], history int64) *Versioned[K, V] {
	rows := Schema[int64, Maybe[V]]{Name: schema.Name, Order: TimeOrder, Codec: MaybeCodec[V]{schema.Codec}}
	return &Versioned[K, V]{
		rows:    NewSeries(set, schema.Order, rows, VersionedKind),
		expiry:  NewExpiry(set, schema.Name, schema.Order, history),
		history: history,
		highest: set.Scalar(schema.Name+"/highest", MinTime),
		clock:   set.Scalar(schema.Name+"/clock", MinTime),
	}
}

// Limit returns a time, at first [MinTime], that the clock will not pass. Its owner
// raises it and then calls [Versioned.Tick].
func (s *Versioned[K, V]) Limit() *int64 {
	limit := MinTime
	s.limits = append(s.limits, &limit)
	return &limit
}

// Tick moves the clock as far as it may go, and discards what that expires.
func (s *Versioned[K, V]) Tick() {
	clock := *s.highest
	for _, limit := range s.limits {
		clock = min(clock, *limit)
	}
	if clock > *s.clock {
		*s.clock = clock
		s.Expire()
	}
}

// Expire discards the versions that the clock has left behind.
func (s *Versioned[K, V]) Expire() { s.expiry.Expire(s.Cutoff(), s.prune, s.Pause) }

// Cutoff returns the start of the history.
func (s *Versioned[K, V]) Cutoff() int64 { return Add(*s.clock, -s.history) }

// prune deletes the versions of k that no read can reach.
func (s *Versioned[K, V]) prune(k K) {
	rows := s.rows.Open(k)
	time, v, ok := rows.Seek(At(s.Cutoff()), true)
	if !ok {
		return
	}
	for old := range rows.Scan(Range[int64]{High: Past(time)}) {
		rows.Delete(old)
	}
	if !v.Present {
		rows.Delete(time)
	}
}

// Put writes a version, or a tombstone, over any at the same time. It returns
// when the next version starts ([End] if there is none), or false if the write
// is older than the history. A time beyond horizon does not move the clock.
func (s *Versioned[K, V]) Put(k K, v Maybe[V], time, horizon int64) (next int64, ok bool) {
	if time < s.Cutoff() {
		return 0, false
	}
	rows := s.rows.Open(k)
	newest, _, exists := rows.Last()
	next = End
	if exists && newest > time {
		next, _, _ = rows.Seek(Past(time), false)
		s.expiry.Note(k, next)
	}
	if exists || !v.Present {
		s.expiry.Note(k, time)
	}
	rows.Put(time, v)
	if time > *s.highest && time <= horizon {
		*s.highest = time
		s.Tick()
	}
	return next, true
}

// Get returns the newest version of k, unless that is a tombstone.
func (s *Versioned[K, V]) Get(k K) (v V, from int64, ok bool) { return s.AsOf(k, End) }

// AsOf returns the version of k that is valid at time.
func (s *Versioned[K, V]) AsOf(k K, time int64) (v V, from int64, ok bool) {
	rows := s.rows.Read(k)
	from, version, ok := rows.Last()
	if ok && from > time {
		if time < s.Cutoff() {
			return v, 0, false
		}
		from, version, _ = rows.Seek(At(time), true)
	}
	return version.Value, from, version.Present
}

// Versions visits the values of k that are valid at any time from first to
// last inclusive, oldest first unless reverse.
func (s *Versioned[K, V]) Versions(k K, first, last int64, reverse bool) iter.Seq[Version[V]] {
	return func(yield func(Version[V]) bool) {
		if last < s.Cutoff() {
			if v, from, ok := s.AsOf(k, last); ok {
				yield(Version[V]{v, from, End})
			}
			return
		}
		// Starting no earlier than the cutoff hides what is expired but not yet gone.
		rows := s.rows.Read(k)
		start := max(first, s.Cutoff())
		if from, _, ok := rows.Seek(At(start), true); ok {
			start = from
		}
		for from, v := range rows.Scan(Range[int64]{Low: At(start), High: At(last), Reverse: reverse}) {
			to, _, ok := rows.Seek(Past(from), false)
			if !ok {
				to = End
			}
			if v.Present && !yield(Version[V]{v.Value, from, to}) {
				return
			}
		}
	}
}

// Keys visits the keys of a Range that have versions, if only tombstones.
func (s *Versioned[K, V]) Keys(r Range[K]) iter.Seq[K] { return s.rows.Keys(r) }
