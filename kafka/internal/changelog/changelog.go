// Package changelog turns a store's rows into the records of a compacted topic and
// back, and splits the values that are too large for one. It does no I/O.
package changelog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Format turns a store's rows into changelog records, and back.
//
// A key-value store's records are those of Kafka Streams: the key as Kafka encodes
// it, the plain value, and the row's time as the timestamp. Any other's are its
// rows as they are. There a versioned store has a key for each version, so
// compaction keeps them all.
type Format struct {
	prefix []byte
	plain  reflect.Type // of a key-value store's keys
}

// FormatOf returns the format of a store's changelog.
func FormatOf(info state.Info) Format { return Format{state.Prefix(info.ID), info.Key} }

// Decode appends the row of a record that has a value, or nil, to key and value. It
// gives the key its prefix.
func (f Format) Decode(r *kgo.Record, logged, key, value []byte) (_, _ []byte, err error) {
	if key = append(key, f.prefix...); f.plain == nil {
		return append(key, r.Key...), append(value, logged...), nil
	}
	key, ok := types.AppendOrderedKey(key, f.plain, r.Key)
	if !ok || r.Key == nil {
		return nil, nil, fmt.Errorf("its key is not Kafka's encoding of a %v; give the store the key type that its changelog was written with", f.plain)
	}
	millis := r.Timestamp.UnixMilli()
	for _, h := range r.Headers {
		if h.Key == admin.TimeHeader {
			millis, err = strconv.ParseInt(string(h.Value), 10, 64)
		}
	}
	return key, append(binary.AppendVarint(value, millis), logged...), err
}

const (
	// maxRow is the largest value of a row. Each change writes all of it again.
	maxRow = 64 << 20

	// safeAhead keeps the time of a row from putting off the compaction of its segment.
	safeAhead = 30 * time.Minute
)

// An Emit sends a record. It must copy what it keeps of the key and the value.
type Emit func(key, value []byte, timestamp time.Time, headers []kgo.RecordHeader)

// An Encoder turns a store's rows into the records of one partition, on one goroutine.
type Encoder struct {
	emit      Emit
	Partition admin.TopicPartition
	format    Format
	limit     int
	stamper   admin.Stamper
	key       []byte

	// large has the number of parts of each row that has any, so that they can be
	// deleted with it. It is kept in the progress log.
	large map[KeyDigest]int
	// LargeChanges counts the changes to that.
	LargeChanges int
}

// NewEncoder takes what [Encoder.AppendLarge] last gave for the partition.
func NewEncoder(tp admin.TopicPartition, topic admin.Topic, format Format, large []int64, emit Emit) *Encoder {
	e := &Encoder{emit: emit, Partition: tp, format: format, limit: topic.MaxRecord(), stamper: topic.Stamper(), large: map[KeyDigest]int{}}
	e.stamper.Ahead = min(e.stamper.Ahead, safeAhead.Milliseconds())
	for saved := large; len(saved) >= 3; saved = saved[3:] {
		digest := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(saved[0])), uint64(saved[1]))
		e.large[KeyDigest(digest)] = int(saved[2])
	}
	return e
}

// HasLarge reports whether any row is in parts.
func (e *Encoder) HasLarge() bool { return len(e.large) > 0 }

// AppendLarge appends the progress log's numbers for the rows that are in parts.
func (e *Encoder) AppendLarge(dst []int64) []int64 {
	for _, d := range slices.SortedFunc(maps.Keys(e.large), func(a, b KeyDigest) int { return bytes.Compare(a[:], b[:]) }) {
		dst = append(dst, int64(binary.BigEndian.Uint64(d[:])), int64(binary.BigEndian.Uint64(d[8:])), int64(e.large[d]))
	}
	return dst
}

// Write takes a row's key without its store's prefix. A nil value deletes it.
func (e *Encoder) Write(key, value []byte, now time.Time) error {
	timestamp := now
	var headers []kgo.RecordHeader
	if e.format.plain != nil {
		e.key = types.AppendKafkaKey(append(e.key[:0], 0)[:0], e.format.plain, key)
		if key = e.key; value != nil {
			millis, n := binary.Varint(value)
			value = value[n:]
			timestamp, headers = e.stamper.Stamp(millis, now, nil)
		}
	}
	large := len(key)+len(value) > e.limit
	switch {
	case len(value) > maxRow:
		return fmt.Errorf("its row takes %d bytes, and a changelog holds at most %d (64 MiB); keep less in one value, or use a processor's keyed list or map, each of whose entries is a row", len(value), maxRow)
	case len(key) > e.limit:
		return fmt.Errorf("its key takes %d bytes, and a record of topic %s holds at most %d; use shorter keys, or raise that topic's max.message.bytes", len(key), e.Partition.Topic, e.limit)
	case large:
		value, headers = []byte{}, append(headers, e.writeParts(DigestOf(key), value, now))
	}
	e.emit(key, value, timestamp, headers)
	if !large && len(e.large) > 0 {
		e.keepParts(DigestOf(key), 0, now)
	}
	return nil
}

// writeParts returns the header of the head.
func (e *Encoder) writeParts(d KeyDigest, value []byte, now time.Time) kgo.RecordHeader {
	parts, header := SplitValue(d, value, e.limit, func(key, part []byte) { e.emit(key, part, now, PartHeaders) })
	e.keepParts(d, parts, now)
	return header
}

// keepParts notes that a row now has so many parts, and deletes any more that it had.
func (e *Encoder) keepParts(d KeyDigest, parts int, now time.Time) {
	for i := parts; i < e.large[d]; i++ {
		e.emit(d.partKey(i), nil, now, PartHeaders)
	}
	if parts != e.large[d] {
		e.LargeChanges++
	}
	if e.large[d] = parts; parts == 0 {
		delete(e.large, d)
	}
}

// A Reader applies the records of one partition to a store's rows.
type Reader struct {
	Assembler
	Format     Format
	key, value []byte
}

// Apply gives the row of a record to a backend, and returns its size. That is zero
// for a transaction's marker, and for a record that is only part of a row.
func (rd *Reader) Apply(r *kgo.Record, to state.Backend) (size int, err error) {
	if r.Attrs.IsControl() {
		return 0, nil
	}
	value, whole := rd.Take(r)
	if !whole {
		return 0, nil
	}
	rd.key, rd.value, err = rd.Format.Decode(r, value, rd.key[:0], rd.value[:0])
	if err == nil && value == nil {
		err = to.Delete(rd.key)
	} else if err == nil {
		err = to.Set(rd.key, rd.value)
	}
	if err != nil {
		return 0, fmt.Errorf("changelog %s/%d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
	}
	return len(rd.key) + len(rd.value), nil
}

// End refuses a row that is still incomplete at the end of the partition.
func (rd *Reader) End(tp admin.TopicPartition) error {
	if offset, broken := rd.Broken(); broken {
		return fmt.Errorf("changelog %v, offset %d: a large row lacks some of its parts; nothing but the application may write to a changelog, or delete from it: %s", tp, offset, admin.StartOver)
	}
	*rd = Reader{Format: rd.Format}
	return nil
}
