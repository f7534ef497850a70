package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/shape"
	"github.com/millrace-streams/millrace/internal/state"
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

// safeAhead is well within the hour that brokers allow by default.
const safeAhead = 30 * time.Minute

// A scribe makes the changelog records of one goroutine.
type scribe struct {
	stock
	key []byte
}

// record takes a row's key without its store's prefix. A nil value deletes it.
func (s *scribe) record(at place, f keyFormat, key, value []byte, now time.Time) *kgo.Record {
	if f.plain == nil {
		return s.stock.record(at, key, value, now)
	}
	s.key = shape.AppendKafkaKey(append(s.key[:0], 0)[:0], f.plain, key)
	if value == nil {
		return s.stock.record(at, s.key, nil, now)
	}
	millis, n := binary.Varint(value)
	if millis >= 0 && millis <= now.Add(safeAhead).UnixMilli() {
		return s.stock.record(at, s.key, value[n:], time.UnixMilli(millis))
	}
	r := s.stock.record(at, s.key, value[n:], now)
	r.Headers = []kgo.RecordHeader{{Key: timeHeader, Value: strconv.AppendInt(nil, millis, 10)}}
	return r
}

// row is the inverse of record. It appends to key and value, and gives the key its prefix.
func (f keyFormat) row(r *kgo.Record, key, value []byte) (_, _ []byte, err error) {
	if key = append(key, f.prefix...); f.plain == nil {
		return append(key, r.Key...), append(value, r.Value...), nil
	}
	key, ok := shape.AppendOrderedKey(key, f.plain, r.Key)
	if !ok || r.Key == nil {
		return nil, nil, fmt.Errorf("its key is not Kafka's encoding of a %v; give the store the key type that its changelog was written with", f.plain)
	}
	millis := r.Timestamp.UnixMilli()
	for _, h := range r.Headers {
		if h.Key == timeHeader {
			millis, err = strconv.ParseInt(string(h.Value), 10, 64)
		}
	}
	return key, append(binary.AppendVarint(value, millis), r.Value...), err
}

func checkSize(topic string, limit int, key, value []byte) error {
	if size := len(key) + len(value); size > limit {
		return fmt.Errorf("its row takes %d bytes, and topic %s holds at most %d; keep less for one key, or raise MaxRecordBytes and that topic's max.message.bytes", size, topic, limit)
	}
	return nil
}

// A journal writes the changes of an active part to its changelogs.
type journal struct {
	r    *replica
	logs []journalLog
}

type journalLog struct {
	*changelog
	limit int
	scribe
}

func (r *replica) newJournal(p *part) *journal {
	j := &journal{r: r}
	for _, c := range r.changelogs {
		if c.stage != p.stage.ID {
			continue
		}
		acknowledge := func(record *kgo.Record, err error) {
			if r.s.producer.acknowledge(record, err); err == nil {
				c.next.Store(record.Offset + 1)
			}
		}
		j.logs = append(j.logs, journalLog{c, r.s.topics[c.store.topic].maxRecord(), scribe{stock: stock{client: r.s.producer.client, acknowledge: acknowledge}}})
	}
	return j
}

func (j *journal) Set(key, value []byte) error {
	if value == nil {
		value = []byte{}
	}
	return j.write(key, value)
}

func (j *journal) Delete(key []byte) error { return j.write(key, nil) }

func (j *journal) write(key, value []byte) error {
	id, n := binary.Uvarint(key)
	for i := range j.logs {
		if log := &j.logs[i]; uint64(log.ID) == id {
			if err := checkSize(log.store.topic, log.limit, key, value); err != nil {
				return err
			}
			r := j.r
			r.produced, r.unsaved = true, r.unsaved+int64(len(key)+len(value))
			log.send(r.s.ctx, log.record(log.place, log.keys, key[n:], value, r.now))
			return nil
		}
	}
	return errors.New("it has no changelog")
}
