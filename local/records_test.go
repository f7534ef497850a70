package local_test

import (
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

type eventRecord = millrace.Record[int64, event]

func TestRecordsWithNoKeyAreNotCombinedAndKeepNone(t *testing.T) {
	in, copied := millrace.Topic[int64, event]{Name: "in", Watermark: millrace.InOrder()}, eventTopic("copied")
	topology := millrace.NewTopology()
	topology.SkipFailures()
	s := millrace.Read(topology, in)
	s.Write(copied)
	counts, _ := millrace.CountWindows(s, millrace.Tumbling{Size: time.Hour}, millrace.WindowStore[int64, int64]{Name: "counts"})
	totals := millrace.Topic[millrace.Windowed[int64], int64]{Name: "totals"}
	counts.Write(totals)

	var records []eventRecord
	for i := range 6000 {
		records = append(records, eventRecord{Value: millrace.Some(event{}), Time: time.UnixMilli(1), NoKey: i%3 == 0})
	}
	copies, results := newSink[eventRecord](), newSink[int64]()
	stats := finish(t, topology, config(t), local.FromRecords(in, local.SliceSource(records)), local.ToRecords(copied, copies), local.To(totals, results))
	keyless := 0
	for _, r := range copies.rows() {
		if r.NoKey {
			keyless++
		}
	}
	if expectRows(t, results, []string{"4000"}); stats.Failed != 2000 || keyless != 2000 {
		t.Errorf("%d records have failed, and %d are written with no key; want 2000 of each", stats.Failed, keyless)
	}
}

func TestARecordWithNoTimeKeepsItsPlaceInAJoin(t *testing.T) {
	orders, prices, out := millrace.Topic[int64, event]{Name: "orders"}, millrace.Topic[int64, event]{Name: "prices"}, eventTopic("out")
	topology := millrace.NewTopology()
	table := millrace.ReadTable(topology, prices, millrace.Store[int64, event]{Name: "prices"})
	millrace.JoinTable(millrace.Read(topology, orders), table, func(_ int64, order, price event) event {
		return event{At: order.N, N: price.N}
	}).Write(out)
	at := func(n, millis int64) eventRecord {
		return eventRecord{Value: millrace.Some(event{N: n}), Time: time.UnixMilli(millis)}
	}
	joined := newSink[event]()
	finish(t, topology, config(t),
		local.FromRecords(prices, local.SliceSource([]eventRecord{at(10, 1), at(20, 5)})),
		local.FromRecords(orders, local.SliceSource([]eventRecord{at(1, 2), {Value: millrace.Some(event{N: 2})}, at(3, 3), at(4, 6)})),
		local.To(out, joined))
	expectRows(t, joined, []string{"{0 1 10}", "{0 2 10}", "{0 3 10}", "{0 4 20}"})
}
