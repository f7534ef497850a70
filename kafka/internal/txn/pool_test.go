package txn

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
)

func TestAPoolLeavesARecordAloneUntilItIsAcknowledged(t *testing.T) {
	type sent struct {
		*kgo.Record
		promise func(*kgo.Record, error)
		value   []byte
	}
	random := rand.New(rand.NewPCG(1, 2))
	p := RecordPool{acknowledge: func(*kgo.Record, error) {}}
	var flying []sent
	for i := range 20_000 {
		value := [][]byte{nil, {}, {byte(i)}, bytes.Repeat([]byte{byte(i)}, sharedBytes+i%2)}[random.IntN(4)]
		r := p.Record(admin.TopicPartition{}, nil, value, time.Time{})
		if r.Headers != nil {
			t.Fatal("a record has the headers of an earlier one")
		}
		r.Headers = []kgo.RecordHeader{{}}
		if flying = append(flying, sent{r, p.block.promise, value}); len(flying) < 200 {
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
