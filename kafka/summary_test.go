package kafka_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
	"github.com/millrace-streams/millrace/sketch"
)

// The second instance has none of the first's files, so accumulators and members come from the changelogs.
func TestReadyAggregatorsAndNewerWindowsGiveWhatTheDriverDoes(t *testing.T) {
	const ms = time.Millisecond
	r := newRig(t)
	in, records, rows := r.topic("in", 1), r.topic("records", 1), r.topic("rows", 1)
	in.Watermark = millrace.MaxDelay(20 * ms)
	itself := func(v int64) int64 { return v }
	steps := millrace.Cumulating{Period: millrace.Tumbling{Size: 700 * ms}, Step: millrace.Tumbling{Size: 100 * ms}}

	topology := millrace.NewTopology()
	s := shuffled(millrace.Read(topology, in))
	summarize := func(name string, windows millrace.Windows, with millrace.Aggregator[int64, int64]) {
		results, _ := millrace.SummarizeWindows(s, windows, millrace.WindowStore[string, int64]{Name: name}, with)
		millrace.Rekey(results.Updates(), func(w millrace.Windowed[string], _ int64) string {
			return fmt.Sprint(name, w.Key, w.Start.UnixMilli(), w.End.UnixMilli())
		}).Write(records)
	}
	summarize("sketched", steps, sketch.CountDistinct(itself))
	summarize("last", steps, millrace.Last(itself))
	summarize("so-far", steps, millrace.CountDistinct(itself))
	summarize("months", millrace.Months{}, millrace.CountDistinct(itself))
	summarize("sessions", millrace.DynamicSessions[int64]{MaxGap: time.Second, Gap: func(v int64) time.Duration { return time.Duration(v) * ms }}, millrace.CountDistinct(itself))
	groups := millrace.GroupBy(millrace.ToTable(s, store{Name: "latest"}), func(_ string, v int64) (string, int64) { return fmt.Sprint(v % 2), v })
	millrace.SummarizeGroups(groups, store{Name: "least"}, millrace.Min(itself)).Write(rows)

	d, random := millracetest.New(t, topology, millracetest.Config{Now: time.Now()}), rand.New(rand.NewPCG(1, 2))
	var lines []string
	table := map[string]int64{}
	for round := range int64(2) {
		var events []event
		for i := range int64(500) {
			events = append(events, event{fmt.Sprint("k", random.IntN(4)), random.Int64N(30), 2*(500*round+i) - random.Int64N(15)})
		}
		if round == 1 {
			events = append(events, event{"next month", 1, (40 * 24 * time.Hour).Milliseconds()})
		}
		for _, e := range events {
			millracetest.InputOf(d, in).Put(e.key, e.value, time.UnixMilli(epoch+e.at))
		}
		for _, record := range millracetest.Records(d, records) {
			lines = append(lines, fmt.Sprintf("%s=%d", record.Key, record.Value.Value))
		}
		for _, record := range millracetest.Records(d, rows) {
			if table[record.Key] = record.Value.Value; !record.Value.Present {
				delete(table, record.Key)
			}
		}

		r.send(in, events...)
		cfg := r.config()
		cfg.Partitions, cfg.Backend = 2, []millrace.Backend{millrace.Memory, millrace.LSM}[round]
		app := r.start(topology, cfg)
		r.awaitLines(records, lines...)
		r.awaitTable(rows, table)
		app.stop()
	}
}
