package task

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Source is the operator that reads a topic.
type Source struct {
	Topic string
	Shape Shape
	Key   func(k, v types.Ptr)        // sets k, or is nil to keep the record's own
	Time  func(v types.Ptr) time.Time // nil likewise

	Timing

	// Generator, if not nil, returns the generator for one partition.
	Generator func() WatermarkGenerator

	// Table keeps tombstones, which a stream drops.
	Table bool

	// KeyFromRecord says that the records' own keys have been made into the topic's.
	KeyFromRecord bool

	// TimedDeletes says that a tombstone's own time is event time, even if Time is set.
	TimedDeletes bool
}

type sourceName string

type source struct {
	Source
	op  *Op
	out *Outlet
}

// Build adds the source to a task. Its partitions come with [NewSourcePartition].
func (s Source) Build(o *Op, out *Outlet) {
	*lookup[source](o.Task, sourceName(s.Topic)) = source{Source: s, op: o, out: out}
}

// A SourcePartition gives the records of one partition of an input their keys, times
// and watermark. A runtime has its records prepared, and then pushes or rejects
// each, as work for [Task.Run].
type SourcePartition struct {
	_ cpu.CacheLinePad
	*source

	// Raw, if not nil, returns a row of the batch in hand as it was written, for a
	// dead letter.
	Raw func(index int) string

	inHand    *Batch
	generator WatermarkGenerator
	warned    bool
	pushed    bool // a record has come that was not rejected

	// otherKeys says that a row has come with another key than the computed one.
	otherKeys bool

	partitionClock
	_ cpu.CacheLinePad

	// timed says that a record has come with a time. It is Prepare's alone.
	timed bool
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
func NewSourcePartition(t *Task, topic, partition string, saved []int64) *SourcePartition {
	f := newSourcePartition(t, topic, partition, saved)
	f.view = t.addPartitionViews(1)
	f.attach()
	t.describe(&f.partitionClock)
	return f
}

func newSourcePartition(t *Task, topic, partition string, saved []int64) *SourcePartition {
	s := lookup[source](t, sourceName(topic))
	f := &SourcePartition{source: s, partitionClock: partitionClock{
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
	return f
}

// Save returns the partition's watermark, what it knows of its records' times and
// keys, and then the state of its generator. It aborts the task if that cannot be encoded.
func (f *SourcePartition) Save() []int64 {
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

// Prepare gives the records [from, to) the keys and times that the topic computes for
// them. It returns the first that fails, or to. It may run on another goroutine than the task.
func (f *SourcePartition) Prepare(b *Batch, from, to int) (int, error) {
	return f.prepare(b, from, to, &f.timed)
}

func (f *SourcePartition) prepare(b *Batch, from, to int, timed *bool) (int, error) {
	var err error
	if panicked := state.Try(func() { err = f.compute(b, int32(from), int32(to), timed) }); panicked != nil || err != nil {
		return int(b.At), cmp.Or(panicked, err)
	}
	return to, nil
}

func (f *SourcePartition) compute(b *Batch, from, to int32, timed *bool) (err error) {
	var own types.Ptr
	if f.comparesKeys() {
		own = f.Shape.Key.New()
	}
	key, timeOf, plain := f.Key, f.Time, own == nil && !f.Shape.Key.Loose
	for i := from; i < to; i++ {
		k, v, m := b.Record(i)
		if f.Ingress {
			m.Time = NoTime
		}
		if !plain || m.Flags != 0 {
			if err = f.prepareKey(k, v, m, own); err != nil {
				return err
			}
		} else if key != nil && !m.Deleted {
			key(k, v)
		}
		switch {
		case timeOf != nil && !m.Deleted:
			// This is Millis by hand, for all but the times at the ends of its range.
			at := timeOf(v)
			if s := at.Unix(); s > minSeconds && s <= maxSeconds {
				m.Time = s*1000 + int64(uint32(at.Nanosecond())/1e6)
			} else if m.Time, err = Millis(at); err != nil {
				return err
			}
		case timeOf != nil:
			if !f.TimedDeletes || m.Time == NoTime {
				m.Time = undated
			}
		case m.Time == NoTime:
			if *timed {
				m.Time = undated
			}
		case !*timed:
			*timed = true
		}
	}
	return nil
}

// Push processes the prepared records [from, to).
func (f *SourcePartition) Push(b *Batch, from, to int) {
	if !f.pushed {
		f.pushed = from < to
		f.findFirstTime(b.Meta[from:to])
	}
	if f.begin(b, to-from); f.generator != nil || f.Ingress {
		f.pushGenerated(b, Span(from, to))
	} else {
		f.pushFixed(b, Span(from, to))
	}
	f.op.pushing = nil
}

func (f *SourcePartition) begin(b *Batch, records int) {
	f.op.Task.Counts.Read += int64(records)
	f.read += int64(records)
	f.Behind()
	f.op.pushing, f.inHand = f, b
}

// rawOf returns the text of the row in hand that a record stands for, if there is one.
func (f *SourcePartition) rawOf(m *Meta) string {
	i := int(m.row) - 1
	if f.Raw == nil || m.Origin != f.origin || m.row == noRow || i >= len(f.inHand.Meta) || f.inHand.Meta[i].Offset != m.Offset {
		return ""
	}
	return f.Raw(i)
}

func (f *SourcePartition) pushFixed(b *Batch, rows types.Selection) {
	t, from := f.op.Task, 0
	watermark, delay, origin, horizon := f.watermark, f.MaxDelay, f.origin, t.Horizon
	for n, i := range rows {
		m := &b.Meta[i]
		m.row, m.Origin, m.Watermark = uint16(i+1), origin, watermark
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
			f.out.Send(b, rows[from:n])
			f.rejectTombstone(b.Keys.At(i), m)
			from = n + 1
		}
	}
	f.watermark = watermark
	f.out.Send(b, rows[from:])
}

// ahead notes a record from the future, which would otherwise close every
// window before it and make the rest of the input late.
func (f *SourcePartition) ahead(m *Meta) {
	f.op.Counts.Ahead++
	if !f.warned {
		f.warned = true
		f.op.Logger.Warn("a record is too far ahead of the wall clock to move the watermark; check the producer's clock and time unit, or raise MaxAhead (further ones from this partition are only counted)",
			"record", f.op.Place(m), "time", UTC(m.Time))
	}
}

// Reject sends a record that could not be decoded or prepared to the failure policy.
func (f *SourcePartition) Reject(b *Batch, i int, cause error) {
	f.begin(b, 1)
	k, v, m := b.Record(int32(i))
	m.row, m.Origin, m.Time = uint16(i+1), f.origin, f.op.Now
	Report(f.op.Task, f.op.Label, cause, m, func() (key, value string) {
		// A key that the topic was to compute may still be an earlier record's.
		if (f.Key == nil || m.Deleted) && m.Flags&NoKey == 0 {
			key = Encode(f.Shape.Key.Type, k)
		}
		return key, Encode(f.Shape.Value, v)
	})
	f.op.pushing = nil
}
