package query_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

func TestStoresOfTopsJoinsAndDeduplicationsCanBeRead(t *testing.T) {
	t.Parallel()
	type (
		rank  = millrace.Ranked[string]
		entry = millrace.Entry[string, int64]
		id    = millrace.Member[string, int64]
		pair  = millrace.Pair[string, string, string]
	)
	ranks := millrace.Store[rank, entry]{Name: "ranks"}
	initial, highest := func(k string, _ int64) string { return k[:1] }, millrace.Descending(func(v int64) int64 { return v })
	r := newRig(t, local.Config{}, func(t *millrace.Topology) {
		in := millrace.Read(t, events)
		rows := millrace.ToTable(in, millrace.Store[string, int64]{Name: "rows", NoCache: true})
		millrace.RankRows(rows, initial, 2, highest, ranks)
		millrace.JoinTablesOn(rows, rows, initial, initial, add, millrace.Named("pairs"))
		millrace.DeduplicateBy(in, func(_ string, v int64) int64 { return v }, millrace.Deduplication{For: time.Hour, ByArrival: true}, millrace.Named("first"))
		millrace.Deduplicate(in, millrace.Deduplication{For: time.Hour, ByArrival: true, KeepLast: true}, millrace.Named("last"))
		totals, _ := millrace.ReduceWindows(in, millrace.Tumbling{Size: time.Hour}, millrace.WindowStore[string, int64]{Name: "totals", NoCache: true}, add, millrace.EveryUpdate())
		millrace.RankWindowRows(totals, initial, 2, highest, millrace.Named("open"))
	})
	sent := r.send(put("ax", 1, 1), put("ay", 7, 2), put("az", 3, 3), put("ax", 5, 4), put("b", 2, 5), put("b", 2, 6))
	expect := func(got any, want string) {
		t.Helper()
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	ctx := t.Context()
	expect(must(query.KeyValue(r, ranks).With(sent).Get(ctx, rank{Key: "a", Rank: 2})).Value, "{ax 5}")
	expect(must(query.KeyValue(r, millrace.Store[pair, int64]{Name: "pairs"}).With(sent).Get(ctx, pair{Key: "a", Left: "ax", Right: "az"})).Value, "8")
	expect(must(query.KeyValue(r, millrace.Store[string, int64]{Name: "last"}).With(sent).Get(ctx, "ax")).Value, "5")

	var ids, top []string
	for row, err := range query.KeyValue(r, millrace.Store[id, bool]{Name: "first"}).With(sent).Scan(ctx, millrace.Range[id]{}) {
		check(err)
		ids = append(ids, fmt.Sprint(row.Key, row.Time.UnixMilli()))
	}
	expect(ids, "[{ax 1} 1 {ax 5} 4 {ay 7} 2 {az 3} 3 {b 2} 5]")
	window := millrace.Windowed[string]{Key: "a", Start: at(0), End: at(0).Add(time.Hour)}
	for row, err := range query.ListState[millrace.Windowed[string]](r, millrace.State[entry]{Name: "open"}).With(sent).Find(ctx, window) {
		check(err)
		top = append(top, fmt.Sprint(row.Key.Entry, row.Value))
	}
	expect(top, "[1 {ay 7} 2 {ax 6}]")
}
