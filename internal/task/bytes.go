package task

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/millrace-streams/millrace/codec"
)

// An Encoded is a record as a broker holds it. A nil Value is a tombstone.
type Encoded struct {
	Key, Value   []byte
	Time, Offset int64
	Headers      Headers
}

// TopicCodecs are a topic's codecs. Key is nil if its records have no keys.
type TopicCodecs[K comparable, V any] struct {
	Key   codec.Codec[K]
	Value codec.Codec[V]

	// DefaultKey says that Key is the default, whose encoding has no side effects.
	DefaultKey bool
}

// A Decoder is a [SourcePartition] for a runtime that has bytes, and does not know the types.
type Decoder interface {
	Partition
	Behind()

	// Load decodes a batch, once the last is used up. It keeps the slice.
	Load(batch []Encoded)

	// Next returns the time and offset of the next record, if there is one. A
	// record that is going to fail has the earliest time.
	Next() (time, offset int64, ok bool)

	// PushThrough processes the next record, and those after it up to the first
	// that is later than a time, within [Task.BatchQuota]. It is work for [Task.Run].
	PushThrough(time int64)
}

type decoder[K comparable, V any] struct {
	*SourcePartition[K, V]
	codecs  TopicCodecs[K, V]
	headers Headers // of the record being decoded

	batch    []Encoded
	records  []Record[K, V]
	failures []failure // in order
	next     int
	scratch  []byte
	probe    *probe
}

type failure struct {
	index int
	cause error
}

// NewDecoder is [NewSourcePartition] for encoded records.
func NewDecoder[K comparable, V any](t *Task, topic, partition string, saved []int64, codecs TopicCodecs[K, V]) Decoder {
	d := &decoder[K, V]{SourcePartition: NewSourcePartition[K, V](t, topic, partition, saved)}
	d.codecs = codecs.reading(topic, &d.headers)
	d.probe = &probe{label: d.op.Label, cursor: &d.op.cursor, origin: d.origin}
	t.probes = slices.Insert(t.probes, 0, d.probe)
	return d
}

func (d *decoder[K, V]) Load(batch []Encoded) {
	d.batch, d.next, d.failures = batch, 0, nil
	d.records = slices.Grow(d.records[:0], len(batch))[:len(batch)]
	defer d.probe.end()
	for from := 0; from < len(batch); {
		d.watch(0)
		decoded, decodeErr := d.decode(from)
		for from < decoded {
			d.watch(from)
			n, err := d.prepare(d.records[from:decoded], d.probe.cursor, &d.timed)
			if d.comparesKeys() && !d.otherKeys {
				d.compareKeys(from, from+n)
			}
			if from += n; err != nil {
				d.failures = append(d.failures, failure{from, err})
				from++
			}
		}
		if decodeErr != nil {
			d.failures = append(d.failures, failure{from, decodeErr})
			if errors.Is(decodeErr, codec.ErrUnavailable) {
				return // The job stops at this record, and each of the rest would wait as long.
			}
			from++
		}
	}
}

// watch points the probe at the records from one on.
func (d *decoder[K, V]) watch(from int) {
	d.probe.beginBatch(&d.records[from].Meta, unsafe.Sizeof(d.records[0]), len(d.records)-from)
}

// decode goes on from a record, and returns the first that fails.
func (d *decoder[K, V]) decode(from int) (n int, err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = Caught(recovered)
		}
	}()
	for n = from; n < len(d.batch); n++ {
		e, r := &d.batch[n], &d.records[n]
		d.headers, d.probe.cursor.At = e.Headers, n
		*r = Record[K, V]{Meta: Meta{Time: e.Time, Offset: e.Offset, Deleted: e.Value == nil, Headers: e.Headers}}
		if e.Key == nil {
			if d.Key == nil || r.Deleted {
				r.DropKey()
			}
		} else if d.codecs.Key != nil && (d.Key == nil || r.Deleted && d.Table) {
			if r.Key, err = d.codecs.Key.Decode(e.Key); err != nil {
				return n, fmt.Errorf("its key cannot be decoded: %w", err)
			}
		}
		if !r.Deleted {
			if r.Value, err = d.codecs.Value.Decode(e.Value); err != nil {
				return n, fmt.Errorf("its value cannot be decoded: %w", err)
			}
		}
		if (e.Time < minSeconds*1000 || e.Time > maxSeconds*1000) && e.Time != NoTime && (d.Time == nil || r.Deleted && d.TimedDeletes) {
			if _, err = Millis(time.UnixMilli(e.Time)); err != nil {
				return n, err
			}
		}
	}
	return n, nil
}

// compareKeys marks the first of some prepared rows that came with another key than
// the computed one.
func (d *decoder[K, V]) compareKeys(from, to int) {
	for i := from; i < to && d.codecs.Key != nil; i++ {
		r := &d.records[i]
		if r.Deleted {
			continue
		}
		if same, _ := Try((*decoder[K, V]).cameWithKey, d, i); !same {
			r.Flags |= otherKey
			return
		}
	}
}

func (d *decoder[K, V]) cameWithKey(i int) bool {
	e, computed := &d.batch[i], d.records[i].Key
	if e.Key == nil {
		return false
	}
	if d.codecs.DefaultKey {
		// This spares most rows the allocation of decoding.
		var err error
		if d.scratch, err = d.codecs.Key.Append(d.scratch[:0], computed); err == nil && bytes.Equal(d.scratch, e.Key) {
			return true
		}
	}
	d.headers = e.Headers
	own, err := d.codecs.Key.Decode(e.Key)
	if errors.Is(err, codec.ErrUnavailable) {
		Abort(fmt.Errorf("input %q, offset %d: its key cannot be decoded: %w", d.Topic, e.Offset, err))
	}
	if d.Normalize != nil {
		own = d.Normalize(own)
	}
	return err == nil && own == computed
}

// sortTime puts a record from the future first, since waiting for its turn would
// hold up the rest of its partition.
func (d *decoder[K, V]) sortTime(i int) int64 {
	switch time := d.records[i].Time; {
	case time > d.op.Horizon:
		return NoTime
	case time == NoTime && !d.Table:
		return d.op.Now
	default:
		return time
	}
}

func (d *decoder[K, V]) Next() (time, offset int64, ok bool) {
	switch {
	case d.next == len(d.batch):
		return 0, 0, false
	case len(d.failures) > 0 && d.failures[0].index == d.next:
		return NoTime, d.batch[d.next].Offset, true
	}
	return d.sortTime(d.next), d.batch[d.next].Offset, true
}

func (d *decoder[K, V]) PushThrough(time int64) {
	end := len(d.batch)
	if len(d.failures) > 0 {
		if end = d.failures[0].index; end == d.next {
			d.Reject(&d.records[end], d.failures[0].cause)
			d.next, d.failures = d.next+1, d.failures[1:]
			return
		}
	}
	if !d.pushed {
		d.findFirstTime(d.records[d.next:end])
	}
	end = min(end, d.next+d.op.BatchQuota.Size())
	to := d.next + 1
	for to < end && d.sortTime(to) <= time {
		to++
	}
	d.watch(d.next)
	d.Push(d.records[d.next:to])
	d.probe.end()
	d.next = to
}

// An Encoder takes the records of a topic as bytes, which it must copy. A nil key
// is none, and a nil value a tombstone.
type Encoder interface {
	Put(key, value []byte, m *Meta) error

	// Refuse deals with a record that could not be encoded or put.
	Refuse(cause error, m *Meta, encode func() (key, value string))
}

// EncodeTo returns the Emit that encodes records for an Encoder.
func EncodeTo[K comparable, V any](to Encoder, codecs TopicCodecs[K, V]) Emit[K, V] {
	to = codecs.writing(to)
	keys, values := make([]byte, 0, 64), make([]byte, 0, 64)
	encode := func(k K, v V, m *Meta) (err error) {
		var key, value []byte
		if codecs.Key != nil && m.Flags&NoKey == 0 {
			if key, err = codecs.Key.Append(keys[:0], k); err != nil {
				return fmt.Errorf("its key cannot be encoded: %w", err)
			}
			key = notNull(key)
			keys = key
		}
		if !m.Deleted {
			if value, err = codecs.Value.Append(values[:0], v); err != nil {
				return fmt.Errorf("its value cannot be encoded: %w", err)
			}
			value = notNull(value)
			values = value
		}
		return to.Put(key, value, m)
	}
	return func(k K, v V, m *Meta) {
		if err, panicked := Try3(encode, k, v, m); err != nil || panicked != nil {
			if err == nil {
				err = panicked
			}
			to.Refuse(err, m, func() (string, string) { return Encode(k), Encode(v) })
		}
	}
}

// notNull keeps a codec that gives nil for no bytes from dropping a key or making a tombstone.
func notNull(field []byte) []byte {
	if field == nil {
		return []byte{}
	}
	return field
}
