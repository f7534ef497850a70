package savepoint_test

import (
	"maps"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
	"github.com/millrace-streams/millrace/savepoint"
)

func TestStoresOfReadyAggregators(t *testing.T) {
	distinct := millrace.CountDistinct(func(v int64) int64 { return v })
	build := func(kinds millrace.Store[string, int64]) *millrace.Topology {
		topology := millrace.NewTopology()
		in := millrace.Read(topology, orders)
		millrace.Summarize(in, kinds, distinct)
		millrace.SummarizeWindows(in, millrace.Cumulating{Period: millrace.Months{}, Step: millrace.Tumbling{Size: 10 * time.Millisecond}}, perTens, distinct)
		return topology
	}
	d, dir := millracetest.New(t, build(sold), millracetest.Config{Partitions: 3}), t.TempDir()
	for i, v := range []int64{2, 2, 3, 4} {
		millracetest.InputOf(d, orders).Put("pizza", v, at(4*int64(i)))
	}
	d.Savepoint(dir)
	s := open(t, dir)

	windows, err := savepoint.Windows(t.Context(), s, build(sold), perTens)
	want := map[millrace.Windowed[string]]int64{{Key: "pizza", Start: at(0), End: at(10)}: 2, {Key: "pizza", Start: at(0), End: at(20)}: 3}
	if err != nil || !maps.Equal(windows, want) {
		t.Errorf("the windows are %v, %v; want %v", windows, err, want)
	}
	_, err = collect(savepoint.Rows(t.Context(), s, sold))
	refused(t, err, "accumulators of ready aggregators", "FromSavepoint")

	// The members go with their store, so a value that has been counted is not counted again.
	draft, renamed := s.Edit(), millrace.Store[string, int64]{Name: "kinds"}
	draft.Rename(sold.Name, renamed.Name)
	d = millracetest.New(t, build(renamed), millracetest.Config{FromSavepoint: write(t, draft), Partitions: 2})
	millracetest.InputOf(d, orders).Put("pizza", 3, at(13))
	millracetest.InputOf(d, orders).Put("pizza", 5, at(14))
	if got := millracetest.Rows(d, renamed); got["pizza"] != 4 {
		t.Errorf("the rows are %v, want 4 for pizza", got)
	}

	// Results that are set in it are never taken for accumulators.
	draft = s.Edit()
	savepoint.SetRows(draft, sold, these(row("pizza", 7, 1)))
	plain := millrace.NewTopology()
	millrace.Reduce(millrace.Read(plain, orders), sold, add)
	d = millracetest.New(t, plain, millracetest.Config{FromSavepoint: write(t, draft), DropUnclaimedState: true})
	d.Commit()
	refused(t, d.Try(func() { d.Upgrade(build(sold)) }), `"sold"`, "aggregators (none)")
}

func TestRowsAreNotSetInAStoreThatKeepsMoreThanItShows(t *testing.T) {
	top := millrace.Store[millrace.Member[string, int64], int64]{Name: "top"}
	groups := millrace.Store[int64, int64]{Name: "groups", DeleteEmpty: true}
	topology := millrace.NewTopology()
	in := millrace.Read(topology, orders)
	millrace.Top(in, 2, millrace.Descending(func(v int64) int64 { return v }), top)
	millrace.CountGroups(millrace.GroupBy(millrace.Reduce(in, sold, add), func(k string, v int64) (int64, string) { return v, k }), groups)
	d, dir := millracetest.New(t, topology, millracetest.Config{}), t.TempDir()
	millracetest.InputOf(d, orders).Put("pizza", 2, at(1))
	d.Savepoint(dir)
	s := open(t, dir)

	draft := s.Edit()
	savepoint.SetRows(draft, top, savepoint.Rows(t.Context(), s, top))
	refused(t, draft.Write(t.Context(), savepoint.Dir(t.TempDir())), "tops of groups", "Drop it")
	draft = s.Edit()
	savepoint.SetRows(draft, groups, savepoint.Rows(t.Context(), s, groups))
	refused(t, draft.Write(t.Context(), savepoint.Dir(t.TempDir())), "sizes of groups", "Drop it")

	draft = s.Edit()
	draft.Drop(groups.Name)
	d = millracetest.New(t, topology, millracetest.Config{FromSavepoint: write(t, draft)})
	millracetest.InputOf(d, orders).Put("pizza", 3, at(2))
	if got := millracetest.Rows(d, groups); !maps.Equal(got, map[int64]int64{5: 1}) {
		t.Errorf("the groups are %v, want only 5", got)
	}
}
