package queue

import (
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAPoolLendsEachSliceOnceAndKeepsLittle(t *testing.T) {
	var p RecordPool
	random, seen := rand.New(rand.NewPCG(1, 2)), map[*kgo.Record]bool{}
	for fetch := range 200 {
		lent := map[*kgo.Record][]kgo.Record{}
		for range 1 + random.IntN(8) {
			n := 1 + random.IntN(500)
			if fetch == 190 {
				n += idleRecords
			}
			records := p.GetRecords(n)
			if cap(records) < n || lent[&records[0]] != nil {
				t.Fatalf("asked for %d, it lent %d or lent them twice", n, cap(records))
			}
			lent[&records[0]], seen[&records[0]] = records, true
		}
		for _, records := range lent {
			p.PutRecords(records)
		}
		if p.records > idleRecords && len(p.idle) > 1 {
			t.Fatalf("it keeps %d records in %d slices", p.records, len(p.idle))
		}
	}
	if len(seen) > 150 {
		t.Errorf("about 900 batches took %d slices", len(seen))
	}
}
