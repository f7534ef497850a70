package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A keyFormat turns a store's rows into changelog records, and back.
//
// A key-value store's records are those of Kafka Streams: the key as Kafka encodes
// it, the plain value, and the row's time as the timestamp. Any other's are its
// rows as they are. There a versioned store has a key for each version, so
// compaction keeps them all.
type keyFormat struct {
	prefix []byte
	plain  reflect.Type // of a key-value store's keys
}

func keyFormatOf(info state.Info) keyFormat { return keyFormat{state.Prefix(info.ID), info.Key} }

// row appends the row of a record that has a value, or nil, to key and value. It
// gives the key its prefix.
func (f keyFormat) row(r *kgo.Record, logged, key, value []byte) (_, _ []byte, err error) {
	if key = append(key, f.prefix...); f.plain == nil {
		return append(key, r.Key...), append(value, logged...), nil
	}
	key, ok := typeinfo.AppendOrderedKey(key, f.plain, r.Key)
	if !ok || r.Key == nil {
		return nil, nil, fmt.Errorf("its key is not Kafka's encoding of a %v; give the store the key type that its changelog was written with", f.plain)
	}
	millis := r.Timestamp.UnixMilli()
	for _, h := range r.Headers {
		if h.Key == timeHeader {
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

// A changelogWriter writes a store's rows to one partition, from one goroutine.
type changelogWriter struct {
	stock
	at      place
	format  keyFormat
	limit   int
	stamper stamper
	key     []byte

	// large has the number of parts of each row that has any, so that they can be
	// deleted with it. It is kept in the ledger.
	large        map[keyDigest]int
	largeChanges int
}

func (s *session) newChangelogWriter(at place, format keyFormat, acknowledge func(*kgo.Record, error)) *changelogWriter {
	topic := s.topics[at.topic]
	w := &changelogWriter{
		stock: stock{client: s.producer.client, acknowledge: acknowledge},
		at:    at, format: format, limit: topic.maxRecord(), stamper: topic.stamper(), large: map[keyDigest]int{},
	}
	w.stamper.ahead = min(w.stamper.ahead, safeAhead.Milliseconds())
	for saved := s.ledger.get(largeRowsName(at)); len(saved) >= 3; saved = saved[3:] {
		digest := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(saved[0])), uint64(saved[1]))
		w.large[keyDigest(digest)] = int(saved[2])
	}
	return w
}

func largeRowsName(at place) string { return "large/" + at.String() }

// saveLarge appends the ledger's numbers for the rows that are in parts.
func (w *changelogWriter) saveLarge(dst []int64) []int64 {
	for _, d := range slices.SortedFunc(maps.Keys(w.large), func(a, b keyDigest) int { return bytes.Compare(a[:], b[:]) }) {
		dst = append(dst, int64(binary.BigEndian.Uint64(d[:])), int64(binary.BigEndian.Uint64(d[8:])), int64(w.large[d]))
	}
	return dst
}

// write takes a row's key without its store's prefix. A nil value deletes it.
func (w *changelogWriter) write(ctx context.Context, key, value []byte, now time.Time) error {
	timestamp := now
	var headers []kgo.RecordHeader
	if w.format.plain != nil {
		w.key = typeinfo.AppendKafkaKey(append(w.key[:0], 0)[:0], w.format.plain, key)
		if key = w.key; value != nil {
			millis, n := binary.Varint(value)
			value = value[n:]
			timestamp, headers = w.stamper.stamp(millis, now, nil)
		}
	}
	large := len(key)+len(value) > w.limit
	switch {
	case len(value) > maxRow:
		return fmt.Errorf("its row takes %d bytes, and a changelog holds at most %d (64 MiB); keep less in one value, or use a processor's keyed list or map, each of whose entries is a row", len(value), maxRow)
	case len(key) > w.limit:
		return fmt.Errorf("its key takes %d bytes, and a record of topic %s holds at most %d; use shorter keys, or raise that topic's max.message.bytes", len(key), w.at.topic, w.limit)
	case large:
		value, headers = []byte{}, append(headers, w.writeParts(ctx, digestOf(key), value, now))
	}
	head := w.record(w.at, key, value, timestamp)
	head.Headers = headers
	w.send(ctx, head)
	if !large && len(w.large) > 0 {
		w.keepParts(ctx, digestOf(key), 0, now)
	}
	return nil
}

// writeParts returns the header of the head.
func (w *changelogWriter) writeParts(ctx context.Context, d keyDigest, value []byte, now time.Time) kgo.RecordHeader {
	parts, header := splitValue(d, value, w.limit, func(key, part []byte) { w.writePart(ctx, key, part, now) })
	w.keepParts(ctx, d, parts, now)
	return header
}

// keepParts notes that a row now has so many parts, and deletes any more that it had.
func (w *changelogWriter) keepParts(ctx context.Context, d keyDigest, parts int, now time.Time) {
	for i := parts; i < w.large[d]; i++ {
		w.writePart(ctx, d.partKey(i), nil, now)
	}
	if parts != w.large[d] {
		w.largeChanges++
	}
	if w.large[d] = parts; parts == 0 {
		delete(w.large, d)
	}
}

func (w *changelogWriter) writePart(ctx context.Context, key, part []byte, now time.Time) {
	r := w.record(w.at, key, part, now)
	r.Headers = partHeaders
	w.send(ctx, r)
}
