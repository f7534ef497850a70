package task

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace/internal/state"
)

// A Source is the operator that reads a topic.
type Source[K comparable, V any] struct {
	Topic string
	Key   func(V) K         // nil to keep the record's own
	Time  func(V) time.Time // likewise

	// Normalize, if not nil, gives the one form of keys that mean the same.
	Normalize func(K) K

	Timing

	// Generator, if not nil, returns the generator for one partition.
	Generator func() WatermarkGenerator[K, V]

	// Table keeps tombstones, which a stream drops.
	Table bool

	// KeyFromRecord says that the records' own keys have been made into the topic's.
	KeyFromRecord bool

	// TimedDeletes says that a tombstone's own time is event time, even if Time is set.
	TimedDeletes bool
}

type sourceName string

type source[K comparable, V any] struct {
	Source[K, V]
	op  *Op
	out *Outlet[K, V]
}

// Build adds the source to a task. Its partitions come with [NewSourcePartition].
func (s Source[K, V]) Build(o *Op, out *Outlet[K, V]) {
	*lookup[source[K, V]](o.Task, sourceName(s.Topic)) = source[K, V]{Source: s, op: o, out: out}
}

// A SourcePartition gives the records of one partition of an input their keys, times
// and watermark. A runtime has its records prepared, and then pushes or rejects
// each, as work for [Task.Run].
type SourcePartition[K comparable, V any] struct {
	_ cpu.CacheLinePad
	*source[K, V]

	// Raw, if not nil, returns a record of the current Push or Reject as it was
	// written, for a dead letter.
	Raw func(index int) string

	raw       func(row int) string
	generator WatermarkGenerator[K, V]
	warned    bool
	pushed    bool // a record has come that was not rejected

	// otherKeys says that a row has come with another key than the computed one.
	otherKeys bool

	partitionClock
	_ cpu.CacheLinePad

	// timed says that a record has come with a time. It is Prepare's alone.
	timed bool
}

// A Partition is a [SourcePartition] without its types.
type Partition interface {
	Save() []int64
	CaughtUp()
	End()
}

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

// UTC is the inverse of [Millis].
func UTC(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// NewSourcePartition adds a partition of a topic that t reads. saved is what
// [SourcePartition.Save] returned, or nil.
func NewSourcePartition[K comparable, V any](t *Task, topic, partition string, saved []int64) *SourcePartition[K, V] {
	f := newSourcePartition[K, V](t, topic, partition, saved)
	f.view = t.addPartitionViews(1)
	f.attach()
	t.describe(&f.partitionClock)
	return f
}

func newSourcePartition[K comparable, V any](t *Task, topic, partition string, saved []int64) *SourcePartition[K, V] {
	s := lookup[source[K, V]](t, sourceName(topic))
	f := &SourcePartition[K, V]{source: s, partitionClock: partitionClock{
		watermark: state.MinTime, highest: NoTime, origin: FindOrigin(t.Origins, topic, partition), reader: s.op, topic: OriginID(topic, ""), timing: &s.Timing,
		progress: unstarted, quietSince: state.End, followedAt: state.MinTime,
	}}
	if s.Generator != nil {
		f.generator = s.Generator()
	}
	if len(saved) > 0 {
		f.watermark, saved = saved[0], saved[1:]
	}
	if len(saved) >= 3 && saved[0] == savedPartition {
		f.highest, f.otherKeys, saved = saved[1], saved[2] == 1 && s.comparesKeys(), saved[3:]
	}
	f.timed = f.highest != NoTime && !s.Ingress
	if len(saved) > 0 && f.generator != nil {
		if err := f.generator.Restore(saved); err != nil {
			t.Logger.Warn("the saved state of a watermark does not fit its type, so it starts from zero; the watermark itself is kept",
				"topic", topic, "partition", partition, "cause", err)
		}
	}
	f.raw = func(row int) string {
		if f.Raw == nil {
			return ""
		}
		return f.Raw(row)
	}
	return f
}

// Save returns the partition's watermark, what it knows of its records' times and
// keys, and then the state of its generator. It aborts the task if that cannot be encoded.
func (f *SourcePartition[K, V]) Save() []int64 {
	saved := []int64{f.watermark}
	switch {
	case f.otherKeys:
		saved = append(saved, savedPartition, f.highest, 1)
	case f.highest != NoTime && (f.Table || f.Time == nil):
		saved = append(saved, savedPartition, f.highest, 0)
	}
	if f.generator == nil {
		return saved
	}
	generator, err := f.generator.Save()
	if err != nil {
		Abort(fmt.Errorf("the state of the watermark of topic %q cannot be saved: %w", f.Topic, err))
	}
	return append(saved, generator...)
}

// Fill sets a record that has its own key and, unless it is zero, time.
func (r *Record[K, V]) Fill(k K, v V, present bool, at time.Time, headers Headers) (err error) {
	*r = Record[K, V]{k, v, Meta{Time: NoTime, Deleted: !present, Headers: headers}}
	if !at.IsZero() {
		r.Time, err = Millis(at)
	}
	return err
}

// Prepare gives records the keys and times that the topic computes for them, up
// to the first that fails. It may run on another goroutine than the task.
func (f *SourcePartition[K, V]) Prepare(records []Record[K, V]) (n int, err error) {
	return f.prepare(records, new(Cursor), &f.timed)
}

func (f *SourcePartition[K, V]) prepare(records []Record[K, V], c *Cursor, timed *bool) (n int, err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = Caught(recovered)
		}
	}()
	if f.Ingress {
		for i := range records {
			records[i].Time = NoTime
		}
	}
	key, normalize, timeOf, compares := f.Key, f.Normalize, f.Time, f.comparesKeys()
	for ; n < len(records); n++ {
		r := &records[n]
		if c.At = n; compares || r.Flags != 0 {
			if err = f.prepareKey(r); err != nil {
				return n, err
			}
		} else {
			if key != nil && !r.Deleted {
				r.Key = key(r.Value)
			}
			if normalize != nil {
				r.Key = normalize(r.Key)
			}
		}
		switch {
		case timeOf != nil && !r.Deleted:
			// This is Millis by hand, for all but the times at the ends of its range.
			at := timeOf(r.Value)
			if s := at.Unix(); s > minSeconds && s <= maxSeconds {
				r.Time = s*1000 + int64(uint32(at.Nanosecond())/1e6)
			} else if r.Time, err = Millis(at); err != nil {
				return n, err
			}
		case timeOf != nil:
			if !f.TimedDeletes || r.Time == NoTime {
				r.Time = undated
			}
		case r.Time == NoTime:
			if *timed {
				r.Time = undated
			}
		case !*timed:
			*timed = true
		}
	}
	return n, nil
}

// Push processes prepared records.
func (f *SourcePartition[K, V]) Push(records []Record[K, V]) {
	t := f.op.Task
	if !f.pushed {
		f.pushed = len(records) > 0
		f.findFirstTime(records)
	}
	t.Counts.Read += int64(len(records))
	f.read += int64(len(records))
	f.Behind()
	t.raw = f.raw
	if f.generator != nil || f.Ingress {
		f.pushGenerated(records)
	} else {
		f.pushFixed(records)
	}
	t.raw = nil
}

func (f *SourcePartition[K, V]) pushFixed(records []Record[K, V]) {
	t, from := f.op.Task, 0
	watermark, delay, origin, horizon := f.watermark, f.MaxDelay, f.origin, t.Horizon
	for i := range records {
		m := &records[i].Meta
		m.row, m.Origin, m.Watermark = uint16(i), origin, watermark
		switch time := m.Time; {
		case time > undated && time <= horizon:
			if f.highest = max(f.highest, time); delay >= 0 {
				watermark = max(watermark, time-delay)
			}
		case time > undated:
			f.ahead(m)
		case time == NoTime && f.highest == NoTime || f.stamp(m, t.Now):
			// The first test spares a source with no times the call.
			if m.Time = t.Now; delay >= 0 {
				watermark = max(watermark, m.Time-delay)
			}
		}
		if m.Time < m.Watermark && f.Watermarked {
			f.noteBehind(m)
		}
		if (m.Deleted || m.Flags&otherKey != 0) && !f.admits(m) {
			f.out.EmitAll(records[from:i])
			f.rejectTombstone(&records[i])
			from = i + 1
		}
	}
	f.watermark = watermark
	f.out.EmitAll(records[from:])
}

// ahead notes a record from the future, which would otherwise close every
// window before it and make the rest of the input late.
func (f *SourcePartition[K, V]) ahead(m *Meta) {
	f.op.Counts.Ahead++
	if !f.warned {
		f.warned = true
		f.op.Logger.Warn("a record is too far ahead of the wall clock to move the watermark; check the producer's clock and time unit, or raise MaxAhead (further ones from this partition are only counted)",
			"record", f.op.place(m), "time", UTC(m.Time))
	}
}

// Reject sends a record that could not be decoded or prepared to the failure policy.
func (f *SourcePartition[K, V]) Reject(r *Record[K, V], cause error) {
	t := f.op.Task
	t.Counts.Read++
	f.read++
	f.Behind()
	t.raw = f.raw
	r.row, r.Origin, r.Time = 0, f.origin, t.Now
	Report(t, f.op.Label, cause, &r.Meta, func() (key, value string) {
		// A key that the topic was to compute may still be an earlier record's.
		if (f.Key == nil || r.Deleted) && r.Flags&NoKey == 0 {
			key = Encode(r.Key)
		}
		return key, Encode(r.Value)
	})
	t.raw = nil
}
