package query_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/query"
)

func TestStoresOfSequences(t *testing.T) {
	t.Parallel()
	build := func(t *millrace.Topology) {
		in := millrace.Read(t, events)
		in.SortByTime(millrace.Named("waiting"))
		millrace.SummarizeOver(in, millrace.Frame{Rows: 2}, sums, millrace.Sum(func(v int64) int64 { return v }), add)
		millrace.MatchPattern(in, millrace.Pattern[int64]{Steps: []millrace.Step[int64]{{Name: "a", Times: 3}}, Within: time.Second},
			func(string, millrace.Match[int64]) int64 { return 0 }, millrace.Named("threes"))
	}
	text := func(r query.Row[query.EntryKey[string, int64], int64]) string {
		return fmt.Sprint(r.Key.Key, "=", r.Value)
	}
	eachWay(t, build, func(t *testing.T, r *rig, from query.App) {
		ctx := t.Context()
		waiting := query.ListState[string](from, millrace.State[int64]{Name: "waiting"})
		changes := must(waiting.Watch(ctx, millrace.Between("b", "b")))
		sent := r.send(put("a", 1, 1), put("b", 9, 1), put("a", 2, 2), put("a", 4, 3), put("c", 7, 4), put("a", 6, 4), put("a", 5, 4))
		expect(t, "changes", texts(changes, 2, func(c query.Change[query.EntryKey[string, int64], int64]) string { return c.Value.String() }), "[9 none]")
		expect(t, "before a checkpoint", texts(waiting.With(sent).Find(ctx, "a"), 1, text) != nil, true)
		r.restart()

		expect(t, "waiting", texts(waiting.With(sent).Scan(ctx, everything), -1, text), "[a=6 a=5 c=7]")
		expect(t, "reversed", texts(waiting.With(sent).Scan(ctx, millrace.Between("a", "b").Reversed()), -1, text), "[a=5 a=6]")
		expect(t, "sums", texts(query.KeyValue(from, sums).With(sent).Scan(ctx, everything), -1, rowText), "[a=6 b=9]")
		taken := query.ListState[string](from, millrace.State[int64]{Name: "threes"}).With(sent)
		expect(t, "partial matches", texts(taken.Scan(ctx, everything), -1, text), "[a=2 a=4 b=9]")
	})
}
