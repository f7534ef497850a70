package upgrade

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/millracetest"
)

func withStream(more func(stream)) *millrace.Topology {
	t := millrace.NewTopology()
	more(millrace.Read(t, orders))
	return t
}

func refused(t *testing.T, d *millracetest.Driver, topology *millrace.Topology, words ...string) {
	t.Helper()
	err := d.Try(func() { d.Upgrade(topology) })
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got the error %v, want one with %q", err, word)
		}
	}
	d.Crash()
}

func TestANewAggregateOfAStreamNeedsConsent(t *testing.T) {
	d := saved(t, withStream(func(s stream) { s.Write(old) }), millracetest.Config{})
	counting := withStream(func(s stream) { millrace.Count(s, store{Name: "counts"}).Write(out) })
	refused(t, d, counting, "refusal_test.go:", `store "counts" is new`, `topic "orders"`, `NoBackfill("counts")`)
	counting.NoBackfill("counts")
	d.Upgrade(counting)
	millracetest.InputOf(d, orders).Put("o1", 1, at(4))
	expect(t, d, out, "o1=1@4")
}

func TestAnOperatorBeforeASavedAggregateNeedsConsent(t *testing.T) {
	d := saved(t, withStream(func(s stream) { millrace.Count(s, store{Name: "counts"}).Write(out) }), millracetest.Config{})
	millracetest.Records(d, out)
	filtered := func() *millrace.Topology {
		return withStream(func(s stream) { millrace.Count(s.Filter(keep), store{Name: "counts"}).Write(out) })
	}
	refused(t, d, filtered(), `store "counts" was made from topic "orders" and is now made from topic "orders" through Filter`)
	accepted := filtered()
	accepted.NoBackfill("counts")
	d.Upgrade(accepted)
	d.Upgrade(filtered()) // Once it has run, the consent can go.
	millracetest.InputOf(d, orders).Put("o1", 1, at(4))
	expect(t, d, out, "o1=3@4")
}

func TestAGroupOfAnotherTableIsMadeAgainUnderANewName(t *testing.T) {
	build := func(name string, filtered bool, to topic) *millrace.Topology {
		return withTables(func(orders, _ table) {
			if filtered {
				orders = orders.Filter(func(_ string, v int64) bool { return v > 2000 })
			}
			millrace.CountGroups(millrace.GroupBy(orders, func(string, int64) (string, int64) { return "all", 1 }), store{Name: name}).Write(to)
		})
	}
	d := saved(t, build("rows", false, old), millracetest.Config{DropUnclaimedState: true})
	refused(t, d, build("rows", true, old), "give it a new name and set DropUnclaimedState")
	refused(t, d, build("large-rows", true, old), "write the new table to another topic")
	d.Upgrade(build("large-rows", true, out))
	expect(t, d, out, "all=1@3")
}

func TestATopicIsNotLeftWithTheRowsOfAnotherTable(t *testing.T) {
	large := func(to topic) *millrace.Topology {
		return withTables(func(orders, _ table) { orders.Filter(func(_ string, v int64) bool { return v > 2000 }).Write(to) })
	}
	d := saved(t, withTables(func(orders, _ table) { orders.Write(old) }), millracetest.Config{})
	refused(t, d, large(old), `topic "old" has the rows of a table`, "write the new table to another topic")
	d.Upgrade(large(out))
	expect(t, d, out, "o2=2005@3")
}

func TestANewOutputCanDoWithoutTheSavedRows(t *testing.T) {
	d := saved(t, withTables(func(_, _ table) {}), millracetest.Config{})
	written := withTables(func(orders, _ table) { orders.Write(out) })
	written.NoBackfill(out.Name)
	d.Upgrade(written)
	millracetest.InputOf(d, orders).Put("o3", 1, at(4))
	expect(t, d, out, "o3=1@4")
}

func TestUpdatesThatAreHeldBackAreNotPassedOver(t *testing.T) {
	build := func(direct bool) *millrace.Topology {
		return withTables(func(orders, _ table) {
			if calm := millrace.Suppress(orders, millrace.Suppression{For: time.Hour}); !direct {
				orders = calm
			}
			orders.Write(out)
		})
	}
	refused(t, saved(t, build(false), millracetest.Config{}), build(true), "through Suppress")
}

// Snapshots hold this text, so a change to it would refuse every job at its next start.
func TestLineageIsAsSnapshotsHaveIt(t *testing.T) {
	t.Parallel()
	topology := withTables(func(orders, products table) {
		joined(orders, products)
		some, others := millrace.Map(orders.Updates(), twice).Branch(keep)
		both := millrace.JoinTable(some.Merge(others), millrace.Materialize(products, store{Name: "copy"}), plus)
		millrace.Count(both, store{Name: "counts"})
	})
	plan, err := graph.Of(topology).Plan()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, l := range plan.Lineage() {
		line, _ := json.Marshal(l)
		got = append(got, string(line))
	}
	const want = `{"store":"copy","inputs":[{"store":"products"}],"operator":"Materialize"}
{"store":"counts","inputs":[{"store":"orders","via":"(Updates, Map, Filter and Updates, Map, Filter, its other output), JoinTable input 1"},{"store":"products","via":"JoinTable input 2","lookup":true}],"operator":"Count"}
{"store":"orders","inputs":[{"topic":"orders"}],"operator":"ReadTable"}
{"store":"orders-fk-join-products","inputs":[{"store":"orders","via":"(JoinForeignKey input 1 and JoinForeignKey input 2)"},{"store":"products","via":"JoinForeignKey input 2"}],"derived":"JoinForeignKey"}
{"store":"orders-fk-join-products/answers","inputs":[{"store":"orders","via":"(JoinForeignKey input 1 and JoinForeignKey input 2)"},{"store":"products","via":"JoinForeignKey input 2"}],"derived":"JoinForeignKey"}
{"store":"orders-fk-join-products/left","inputs":[{"store":"orders","via":"(JoinForeignKey input 1 and JoinForeignKey input 2)"},{"store":"products","via":"JoinForeignKey input 2"}],"derived":"JoinForeignKey"}
{"store":"orders-fk-join-products/right","inputs":[{"store":"orders","via":"Answer input 1"},{"store":"products","via":"Answer input 2"}]}
{"store":"orders-fk-join-products/subscribers","inputs":[{"store":"orders","via":"Answer input 1"},{"store":"products","via":"Answer input 2"}]}
{"store":"products","inputs":[{"topic":"products"}],"operator":"ReadTable"}
{"topic":"out","inputs":[{"store":"orders-fk-join-products","table":true}]}`
	if got := strings.Join(got, "\n"); got != want {
		t.Errorf("got:\n%s", got)
	}
}
