package task

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
)

// A Source is the operator that reads a topic.
type Source[K comparable, V any] struct {
	Topic string
	Key   func(V) K         // nil to keep the record's own
	Time  func(V) time.Time // likewise

	// Normalize, if not nil, gives the one form of keys that mean the same.
	Normalize func(K) K

	// MaxDelay is how far the watermark trails the highest timestamp. It is
	// negative if the topic declares no watermark.
	MaxDelay int64

	// Table keeps tombstones, which a stream drops.
	Table bool
}

type sourceName string

type source[K comparable, V any] struct {
	Source[K, V]
	op    *Op
	out   *Outlet[K, V]
	feeds []*Feed[K, V]
}

// Build adds the source to a task. Its partitions come with [NewFeed].
func (s Source[K, V]) Build(o *Op, out *Outlet[K, V]) {
	built := lookup[source[K, V]](o.Task, sourceName(s.Topic))
	*built = source[K, V]{Source: s, op: o, out: out}
	o.OnAdvance(func([]int64) int64 {
		watermark := state.End
		for _, f := range built.feeds {
			if !f.ended {
				watermark = min(watermark, f.watermark)
			}
		}
		return watermark
	})
}

// A Feed is one source partition. To hand in a record, a runtime fills Next,
// calls Prepare, and then calls Push or Reject, all as work for [Task.Run].
type Feed[K comparable, V any] struct {
	*source[K, V]

	// Next is the record in hand. A Time of [NoTime] stands for the time of
	// reading.
	Next Record[K, V]

	// Raw, if not nil, returns Next as it was written, for a dead letter.
	Raw func() string

	origin    uint32
	watermark int64
	ended     bool
	warned    bool
}

// A Partition is a [Feed] without its types.
type Partition interface {
	Save() []int64
	End()
}

// NoTime is the Time of a record that has none of its own.
const NoTime = state.Dawn

// Timestamps are kept to the years 1 to 9999, which RFC 3339 can write and
// which leave window arithmetic far from overflow.
const (
	minSeconds = -62135596800
	maxSeconds = 253402300799
)

// Millis returns an event time in Unix milliseconds.
func Millis(t time.Time) (int64, error) {
	switch s := t.Unix(); {
	case t.IsZero():
		return 0, errors.New("its event time is missing (the zero time); fill it in, or have the topic's Time function supply one")
	case s < minSeconds || s > maxSeconds:
		return 0, fmt.Errorf("its event time is in the year %d; check whether the input is in seconds, milliseconds or nanoseconds", t.Year())
	}
	return t.UnixMilli(), nil
}

// NewFeed adds a partition of a topic that t reads. saved is what [Feed.Save]
// returned, or nil.
func NewFeed[K comparable, V any](t *Task, topic, partition string, saved []int64) *Feed[K, V] {
	s := lookup[source[K, V]](t, sourceName(topic))
	f := &Feed[K, V]{source: s, origin: OriginID(topic, partition), watermark: state.Dawn}
	if len(saved) > 0 {
		f.watermark = saved[0]
	}
	s.feeds = append(s.feeds, f)
	return f
}

// Save returns the state of the partition's watermark.
func (f *Feed[K, V]) Save() []int64 { return []int64{f.watermark} }

// End says that the partition has no more records, now or ever.
func (f *Feed[K, V]) End() { f.ended = true }

// Fill sets Next to a record that has its own key and, unless it is zero, time.
func (f *Feed[K, V]) Fill(k K, v V, present bool, at time.Time, headers Headers) (err error) {
	f.Next = Record[K, V]{k, v, Meta{Time: NoTime, Deleted: !present, Headers: headers}}
	if !at.IsZero() {
		f.Next.Time, err = Millis(at)
	}
	return err
}

// Prepare gives Next the key and time that the topic computes for it.
func (f *Feed[K, V]) Prepare() (err error) {
	done := false
	defer func() {
		if !done {
			err = Caught(recover())
		}
	}()
	r := &f.Next
	if f.Key != nil && !r.Deleted {
		r.Key = f.Key(r.Value)
	}
	if f.Normalize != nil {
		r.Key = f.Normalize(r.Key)
	}
	if f.Time != nil && !r.Deleted {
		r.Time, err = Millis(f.Time(r.Value))
	} else if r.Time == NoTime {
		r.Time = f.op.Now
	}
	done = true
	return err
}

// Push processes Next.
func (f *Feed[K, V]) Push() {
	t, r := f.op.Task, &f.Next
	t.Counts.Read++
	t.raw = f.Raw
	r.Origin, r.Watermark = f.origin, f.watermark
	if r.Time > t.Horizon {
		f.ahead()
	} else if f.MaxDelay >= 0 {
		f.watermark = max(f.watermark, r.Time-f.MaxDelay)
	}
	if r.Deleted && !f.Table {
		t.Counts.Dropped++
		return
	}
	f.out.Emit(r.Key, r.Value, &r.Meta)
}

// ahead notes a record from the future, which would otherwise close every
// window before it and make the rest of the input late.
func (f *Feed[K, V]) ahead() {
	f.op.Counts.Ahead++
	if !f.warned {
		f.warned = true
		f.op.Logger.Warn("a record is too far ahead of the wall clock to move the watermark; check the producer's clock and time unit, or raise MaxAhead (further ones from this partition are only counted)",
			"record", f.op.place(&f.Next.Meta), "time", time.UnixMilli(f.Next.Time).UTC())
	}
}

// Reject sends Next, which could not be decoded or prepared, to the failure policy.
func (f *Feed[K, V]) Reject(cause error) {
	t := f.op.Task
	t.Counts.Read++
	t.raw = f.Raw
	f.Next.Origin, f.Next.Time = f.origin, t.Now
	Fail(f.op, cause, f.Next.Key, f.Next.Value, &f.Next.Meta)
}
