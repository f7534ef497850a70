package kafka_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/millracetest"
)

// writeRows writes a table under keys of text, with its deletes.
func writeRows[K comparable, V any](name string, t millrace.Table[K, V], to topic, value func(V) int64) {
	groups := millrace.GroupBy(t, func(k K, v V) (string, int64) { return fmt.Sprint(name, k), value(v) })
	millrace.ReduceGroups(groups, store{Name: name + "-out", DeleteEmpty: true}, add, func(_ string, total, v int64) int64 { return total - v }).Write(to)
}

func relational(in, records, rows topic) *millrace.Topology {
	type (
		rank  = millrace.Ranked[int64]
		entry = millrace.Entry[string, int64]
	)
	t, itself := millrace.NewTopology(), func(v int64) int64 { return v }
	events, highest := millrace.Read(t, in), millrace.Descending(itself)
	digit := func(_ string, v int64) int64 { return v % 4 }

	first, _ := millrace.DeduplicateBy(events, digit, millrace.Deduplication{For: 90 * time.Millisecond}, millrace.Named("first"))
	last, _ := millrace.Deduplicate(first, millrace.Deduplication{For: 40 * time.Millisecond, KeepLast: true}, millrace.Named("last"))
	last.Write(records)

	sums := millrace.Reduce(events, store{Name: "sums", TTL: 100 * time.Millisecond}, add)
	ranks := millrace.RankRows(sums, digit, 2, highest, millrace.Store[rank, entry]{Name: "ranks"})
	writeRows("ranks", ranks, rows, func(e entry) int64 { return e.Value })
	best := millrace.Rank(events, 2, highest, millrace.Store[millrace.Ranked[string], int64]{Name: "best"})
	writeRows("best", best, rows, itself)

	odd := sums.Filter(func(_ string, v int64) bool { return v%4 == 1 })
	pairs := millrace.LeftJoinTablesOn(sums, odd, digit, digit, func(_, l int64, r millrace.Optional[int64]) int64 { return 1000*l + r.Value })
	writeRows("pairs", pairs, rows, itself)
	writeRows("alone", millrace.AntiJoinTablesOn(sums, odd, digit, digit), rows, itself)

	windows, _ := millrace.ReduceWindows(events, millrace.Tumbling{Size: 200 * time.Millisecond}, millrace.WindowStore[string, int64]{Name: "windows"}, add, millrace.EveryUpdate())
	writeRows("leaders", millrace.TopWindowRows(windows, digit, 1, highest), rows, itself)
	return t
}

// The second half of the input meets state that has been read from the changelogs.
func TestTopsJoinsAndExpiryGiveWhatTheDriverDoes(t *testing.T) {
	r := newRig(t)
	in, records, rows := r.topic("in", 2), r.topic("records", 1), r.topic("rows", 1)
	in.Watermark = millrace.MaxDelay(20 * time.Millisecond)
	topology := relational(in, records, rows)

	d := millracetest.New(t, topology, millracetest.Config{SourcePartitions: map[string]int{in.Name: 2}, Now: time.Now()})
	random, events := rand.New(rand.NewPCG(3, 4)), make([]event, 200)
	for i := range events {
		e := event{fmt.Sprint("k", random.IntN(12)), random.Int64N(90), 5*int64(i) - random.Int64N(30)}
		millracetest.InputOf(d, in).Partition(int(kafkatest.Partition([]byte(e.key), 2))).Put(e.key, e.value, time.UnixMilli(epoch+e.at))
		events[i] = e
	}
	d.Finish()
	var lines []string
	for _, record := range millracetest.Records(d, records) {
		lines = append(lines, fmt.Sprintf("%s=%d", record.Key, record.Value.Value))
	}
	slices.Sort(lines)
	table := map[string]int64{}
	for _, record := range millracetest.Records(d, rows) {
		if table[record.Key] = record.Value.Value; !record.Value.Present {
			delete(table, record.Key)
		}
	}

	r.send(in, events[:100]...)
	app := r.start(topology, r.config())
	r.Await("the first results", func() bool { return len(r.lines(records)) >= 20 })
	app.stop()

	r.send(in, events[100:]...)
	cfg := r.config()
	cfg.Backend, cfg.Bounded = millrace.LSM, true
	r.Must(r.start(topology, cfg).wait())
	if got := r.lines(records); !slices.Equal(got, lines) {
		t.Errorf("the records are %q, want %q", got, lines)
	}
	if got := r.table(rows); !maps.Equal(got, table) || len(table) < 50 {
		t.Errorf("the rows are %v, want %v", got, table)
	}
}
