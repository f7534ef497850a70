package queue

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/task"
)

func TestAQueueGivesBackWhatWasFetched(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	field := func() []byte {
		return [][]byte{nil, {}, []byte("key"), bytes.Repeat([]byte{0xff}, 300)}[random.IntN(4)]
	}
	var q Queue
	var want []task.Encoded
	var offset int64
	for range 500 {
		var records []*kgo.Record
		for range random.IntN(5) {
			offset += 1 + random.Int64N(2)<<40
			millis := []int64{-1, 0, -admin.LastMillis, admin.LastMillis, 1_700_000_000_000}[random.IntN(5)]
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
		q.Push(records)
		for n := random.IntN(len(want) + 1); n > 0; n, want = n-1, want[1:] {
			if next, got := q.Next(), q.Pop(); next != want[0].Offset || !reflect.DeepEqual(got, want[0]) {
				t.Fatalf("got %+v at %d, want %+v", got, next, want[0])
			}
		}
		if empty := len(want) == 0; q.Empty() != empty || (q.bytes == 0) != empty {
			t.Fatalf("%d records are left in %d bytes", len(want), q.bytes)
		}
	}
}
