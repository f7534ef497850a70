package query_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/query"
)

type spread struct {
	Mean     float64
	Distinct int64
}

func spreadOf(s *spread) []millrace.Field[int64] {
	itself := func(v int64) int64 { return v }
	return []millrace.Field[int64]{millrace.Mean(itself).Into(&s.Mean), millrace.CountDistinct(itself).Into(&s.Distinct)}
}

func TestReadyAggregatorsShowTheirResults(t *testing.T) {
	const ms = time.Millisecond
	groups, sessions := millrace.Store[string, spread]{Name: "groups"}, millrace.WindowStore[string, spread]{Name: "sessions", Retention: time.Hour}
	build := func(t *millrace.Topology) {
		in := millrace.Read(t, events)
		// With a record cache, a's rows would be merged and its first group would never change.
		byParity := millrace.GroupBy(millrace.ToTable(in, millrace.Store[string, int64]{Name: "rows", NoCache: true}), func(_ string, v int64) (string, int64) { return fmt.Sprint(v % 2), v })
		millrace.SummarizeGroups(byParity, groups, millrace.Combine(spreadOf))
		gaps := millrace.DynamicSessions[int64]{MaxGap: time.Hour, Gap: func(v int64) time.Duration { return time.Duration(v) * ms }}
		millrace.SummarizeWindows(in, gaps, sessions, millrace.Combine(spreadOf))
	}
	eachWay(t, build, func(t *testing.T, r *rig, from query.App) {
		changes := must(query.KeyValue(from, groups).Watch(t.Context(), millrace.Between("1", "1")))
		sent := r.send(put("a", 3, 10), put("a", 4, 12), put("a", 4, 16), put("b", 8, 17), put("a", 8, 30), put("c", 2, 31))
		expect(t, "changes", texts(changes, 2, func(c query.Change[string, spread]) string { return fmt.Sprint(c.Value) }), "[{3 1} none]")
		must(collect(query.Windows(from, sessions).With(sent).Find(t.Context(), "a", always, always)))
		r.restart()
		expect(t, "groups", texts(query.KeyValue(from, groups).Scan(t.Context(), everything), -1, func(r query.Row[string, spread]) string {
			return fmt.Sprint(r.Key, r.Value)
		}), "[0{6 2}]")
		expect(t, "sessions", texts(query.Windows(from, sessions).Find(t.Context(), "a", at(20), at(30)), -1, func(r query.Row[window, spread]) string {
			return fmt.Sprintf("%s/%.1f", windowText(r.Key, r.Value.Distinct), r.Value.Mean)
		}), "[a[10,20]=2/3.7 a[30,38]=1/8.0]")
	})
}

func TestCumulatingWindowsThatHaveBegunAreShown(t *testing.T) {
	const ms = time.Millisecond
	for _, merge := range []func(string, int64, int64) int64{nil, add} {
		store := millrace.WindowStore[string, int64]{Name: "windows", Merge: merge, Retention: time.Hour}
		build := func(t *millrace.Topology) {
			in := events
			in.Watermark = millrace.MaxDelay(20 * ms)
			millrace.ReduceWindows(millrace.Read(t, in), millrace.Cumulating{Period: millrace.Tumbling{Size: 100 * ms}, Step: millrace.Tumbling{Size: 10 * ms}}, store, add)
		}
		eachWay(t, build, func(t *testing.T, r *rig, from query.App) {
			changes := must(query.Windows(from, store).Watch(t.Context(), everything))
			reader := query.Windows(from, store).With(r.send(put("a", 1, 1), put("a", 2, 15), put("a", 4, 3), put("a", 8, 45)))
			expect(t, "changes", texts(changes, 4, func(c query.Change[window, int64]) string { return windowText(c.Key, c.Value.Value) }),
				"[a[0,10]=1 a[0,20]=3 a[0,10]=5 a[0,20]=7]")
			must(collect(reader.Find(t.Context(), "a", always, always)))
			r.restart()
			expect(t, "all", texts(reader.Find(t.Context(), "a", always, always), -1, windowRowText), "[a[0,10]=5 a[0,20]=7 a[0,30]=7 a[0,50]=15]")
			expect(t, "reversed", texts(reader.Scan(t.Context(), everything.Reversed(), at(10), at(12)), -1, windowRowText), "[a[0,50]=15 a[0,30]=7 a[0,20]=7]")
		})
	}
}
