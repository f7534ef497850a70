package kafka

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/task"
)

func TestAQueueGivesBackWhatWasFetched(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	field := func() []byte {
		return [][]byte{nil, {}, []byte("key"), bytes.Repeat([]byte{0xff}, 300)}[random.IntN(4)]
	}
	var q queue
	var want []task.Encoded
	var offset int64
	for range 500 {
		var records []*kgo.Record
		for range random.IntN(5) {
			offset += 1 + random.Int64N(2)<<40
			millis := []int64{-1, 0, -lastMillis, lastMillis, 1_700_000_000_000}[random.IntN(5)]
			r := &kgo.Record{Key: field(), Value: field(), Offset: offset, Timestamp: time.UnixMilli(millis)}
			var headers []task.Header
			for range random.IntN(3) {
				h := kgo.RecordHeader{Key: string(field()), Value: field()}
				r.Headers, headers = append(r.Headers, h), append(headers, task.Header{Name: h.Key, Value: string(h.Value), Null: h.Value == nil})
			}
			if millis == -1 {
				millis = task.NoTime
			}
			records, want = append(records, r), append(want, task.Encoded{Key: r.Key, Value: r.Value, Time: millis, Offset: offset, Headers: task.HeadersOf(headers)})
		}
		q.push(records)
		for n := random.IntN(len(want) + 1); n > 0; n, want = n-1, want[1:] {
			if next, got := q.next(), q.pop(); next != want[0].Offset || !reflect.DeepEqual(got, want[0]) {
				t.Fatalf("got %+v at %d, want %+v", got, next, want[0])
			}
		}
		if empty := len(want) == 0; q.empty() != empty || (q.bytes == 0) != empty {
			t.Fatalf("%d records are left in %d bytes", len(want), q.bytes)
		}
	}
}

func TestAStockLeavesARecordAloneUntilItIsAcknowledged(t *testing.T) {
	type sent struct {
		*kgo.Record
		promise func(*kgo.Record, error)
		value   []byte
	}
	random := rand.New(rand.NewPCG(1, 2))
	s := stock{acknowledge: func(*kgo.Record, error) {}}
	var flying []sent
	for i := range 20_000 {
		value := [][]byte{nil, {}, {byte(i)}, bytes.Repeat([]byte{byte(i)}, sharedBytes+i%2)}[random.IntN(4)]
		r := s.record(place{}, nil, value, time.Time{})
		if r.Headers != nil {
			t.Fatal("a record has the headers of an earlier one")
		}
		r.Headers = []kgo.RecordHeader{{}}
		if flying = append(flying, sent{r, s.block.promise, value}); len(flying) < 200 {
			continue
		}
		j := random.IntN(len(flying))
		if got := flying[j]; !reflect.DeepEqual(got.Value, got.value) {
			t.Fatalf("a value changed from %v to %v", got.value, got.Value)
		}
		flying[j].promise(flying[j].Record, nil)
		flying[j], flying = flying[len(flying)-1], flying[:len(flying)-1]
	}
}
