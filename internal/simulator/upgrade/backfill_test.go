package upgrade

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/millracetest"
	"github.com/millrace-streams/millrace/savepoint"
)

var (
	orders   = topic{Name: "orders", Watermark: millrace.InOrder()}
	products = topic{Name: "products", Watermark: millrace.InOrder()}
	out      = topic{Name: "out"}
	old      = topic{Name: "old"}
)

func at(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// withTables returns a topology that reads both topics as tables, and does more with them.
func withTables(more func(orders, products table)) *millrace.Topology {
	t := millrace.NewTopology()
	more(millrace.ReadTable(t, orders, store{Name: "orders"}), millrace.ReadTable(t, products, store{Name: "products"}))
	return t
}

// saved starts a topology, and gives it the orders o1 and o2, of which o1 has changed once.
func saved(t *testing.T, topology *millrace.Topology, cfg millracetest.Config) *millracetest.Driver {
	t.Parallel()
	d := millracetest.New(t, topology, cfg)
	in := millracetest.InputOf(d, orders)
	in.Put("o1", 1300, at(1))
	in.Put("o1", 1400, at(2))
	in.Put("o2", 2005, at(3))
	return d
}

// expect takes a topic's records, and compares them in any order with "key=value@time".
func expect(t *testing.T, d *millracetest.Driver, from topic, want ...string) {
	t.Helper()
	var got []string
	for _, r := range millracetest.Records(d, from) {
		got = append(got, fmt.Sprintf("%s=%d@%d", r.Key, r.Value.Or(-1), r.Time.UnixMilli()))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("%s got %q, want %q", from.Name, got, want)
	}
}

func joined(orders, products table) {
	millrace.JoinForeignKey(orders, products, func(_ string, v int64) millrace.Optional[string] { return millrace.Some(fmt.Sprint("p", v/1000)) }, plus).Write(out)
}

func TestAnAddedForeignKeyJoinKnowsTheSavedRows(t *testing.T) {
	d := saved(t, withTables(func(_, _ table) {}), millracetest.Config{Partitions: 3})
	millracetest.InputOf(d, products).Put("p2", 20_000, at(4))
	d.Upgrade(withTables(joined))
	expect(t, d, out, "o2=22005@4")
	d.Restart()
	millracetest.InputOf(d, products).Put("p1", 10_000, at(5))
	millracetest.InputOf(d, orders).Put("o1", 1450, at(6))
	expect(t, d, out, "o1=11400@5", "o1=11450@6")
}

func TestOnlyWhatIsNewGetsTheSavedRows(t *testing.T) {
	build := func(more bool) *millrace.Topology {
		return withTables(func(orders, _ table) {
			updates := millrace.Rekey(orders.Updates(), func(string, int64) string { return "all" })
			groups := millrace.GroupBy(orders, func(_ string, v int64) (string, int64) { return "all", v })
			millrace.CountGroups(groups, store{Name: "rows"}).Write(old)
			millrace.Count(updates, store{Name: "updates"}).Write(old)
			if more {
				millrace.ReduceGroups(groups, store{Name: "total"}, plus, func(_ string, a, b int64) int64 { return a - b }).Write(out)
				updates.Write(out)
			}
		})
	}
	d := saved(t, build(false), millracetest.Config{Partitions: 2})
	millracetest.Records(d, old)
	d.Upgrade(build(true))
	expect(t, d, out, "all=3405@3", "all=1400@2", "all=2005@3")
	expect(t, d, old)
	millracetest.InputOf(d, orders).Delete("o1", at(4))
	expect(t, d, out, "all=2005@4")
	expect(t, d, old, "all=1@4")
}

func TestACopyOfAVersionedTableGetsItsHistory(t *testing.T) {
	history := millrace.VersionedStore[string, int64]{Name: "copy", History: 10 * time.Millisecond}
	build := func(copied bool) *millrace.Topology {
		t := millrace.NewTopology()
		rows := millrace.ReadTable(t, topic{Name: orders.Name}, millrace.VersionedStore[string, int64]{Name: "orders", History: time.Hour})
		if copied {
			millrace.Materialize(millrace.MapTable(rows, twice), history).Write(out)
		}
		return t
	}
	d := saved(t, build(false), millracetest.Config{})
	in := millracetest.InputOf(d, orders)
	in.Delete("o1", at(5))
	in.Put("o1", 7, at(6))
	in.Put("o0", 1, at(1000)) // It is replayed first, and must not expire the others.
	in.Delete("o2", at(8))
	d.Upgrade(build(true))
	expect(t, d, out, "o0=3@1000", "o1=2601@1", "o1=2801@2", "o1=-1@5", "o1=15@6", "o2=4011@3", "o2=-1@8")
}

func TestATableIsFilledBeforeItIsLookedUp(t *testing.T) {
	d := saved(t, withTables(func(_, _ table) {}), millracetest.Config{Partitions: 2})
	millracetest.InputOf(d, products).Put("o2", 10, at(4))
	d.Upgrade(withTables(func(orders, products table) {
		updates := orders.Updates()
		millrace.JoinTable(updates, millrace.Materialize(products, store{Name: "copy"}), plus).Write(out)
	}))
	expect(t, d, out, "o2=2015@3")
}

func TestATableBeyondTheMemoryBudgetIsReplayedWhole(t *testing.T) {
	d := saved(t, withTables(func(_, _ table) {}), millracetest.Config{Backend: millrace.LSM, MemoryBytes: 1 << 10})
	const more = 2500
	for i := range int64(more) {
		millracetest.InputOf(d, []topic{orders, products}[i%2]).Put(fmt.Sprint("k", i/3), 1, at(4))
	}
	d.Upgrade(withTables(func(orders, products table) {
		either := millrace.OuterJoinTables(orders, products, func(string, maybe, maybe) int64 { return 1 })
		millrace.CountGroups(millrace.GroupBy(either, func(string, int64) (string, int64) { return "all", 1 }), store{Name: "keys"}).Write(out)
	}))
	expect(t, d, out, fmt.Sprintf("all=%d@4", 2+(more+2)/3))
}

func TestAFinishedJobFillsWhatIsAdded(t *testing.T) {
	t.Parallel()
	dir, got := t.TempDir(), []record{}
	run := func(topology *millrace.Topology, more ...local.Binding) {
		app, err := local.New(topology, local.Config{StateDir: dir, Logger: slog.New(slog.DiscardHandler)}, append(more,
			local.FromRecords(orders, local.SliceSource([]record{{Key: "o1", Value: millrace.Some[int64](1400), Time: at(1)}})),
			local.FromRecords(products, local.SliceSource([]record{{Key: "p1", Value: millrace.Some[int64](5), Time: at(1)}})))...)
		if err == nil {
			err = app.Run(t.Context())
		}
		if err != nil || !app.Stats().Finished {
			t.Fatalf("it has not finished: %v", err)
		}
	}
	run(withTables(func(_, _ table) {}))
	for range 2 {
		run(withTables(joined), local.ToRecords(out, local.FuncSink(func(_ context.Context, r record) error {
			got = append(got, r)
			return nil
		})))
	}
	if len(got) != 1 || !maps.Equal(tableOf(got), rows{"o1": 1405}) {
		t.Errorf("got %v", got)
	}
}

func TestAStoreThatIsRenamedOrDroppedOfflineIsNoEdit(t *testing.T) {
	build := func(name string) *millrace.Topology {
		t := millrace.NewTopology()
		stream := millrace.Read(t, orders)
		millrace.Count(stream, store{Name: "emptied"}).Write(old)
		millrace.Reduce(stream, store{Name: name}, plus).Write(out)
		return t
	}
	d := saved(t, build("before"), millracetest.Config{})
	before, after := filepath.Join(t.TempDir(), "before"), filepath.Join(t.TempDir(), "after")
	d.Savepoint(before)
	s, err := savepoint.Open(t.Context(), savepoint.Dir(before))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	draft := s.Edit()
	draft.Rename("before", "after")
	draft.Drop("emptied")
	if err := draft.Write(t.Context(), savepoint.Dir(after)); err != nil {
		t.Fatal(err)
	}
	d = millracetest.New(t, build("after"), millracetest.Config{FromSavepoint: after})
	millracetest.InputOf(d, orders).Put("o2", 1, at(4))
	expect(t, d, out, "o2=2006@4")
	expect(t, d, old, "o2=1@4")
}

func TestAnUnnamedJoinKeepsItsRecordsWhenAMergeIsTurnedRound(t *testing.T) {
	extra := topic{Name: "extra", Watermark: millrace.InOrder()}
	build := func(turned bool) *millrace.Topology {
		t := millrace.NewTopology()
		first, second := millrace.Read(t, orders), millrace.Read(t, extra)
		if turned {
			first, second = second, first
		}
		pairs, _, _ := millrace.JoinStreams(first.Merge(second), millrace.Read(t, products), millrace.Within{After: time.Hour}, plus)
		pairs.Write(out)
		return t
	}
	d := saved(t, build(false), millracetest.Config{})
	d.Upgrade(build(true))
	millracetest.InputOf(d, products).Put("o2", 10, at(9))
	expect(t, d, out, "o2=2015@9")
}
