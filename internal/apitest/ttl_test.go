package apitest_test

import (
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func expiringRows(ttl int) millrace.Store[string, string] {
	return millrace.Store[string, string]{Name: "rows", TTL: ms(ttl)}
}

func expiringTable(ttl int) *millrace.Topology {
	topology := millrace.NewTopology()
	millrace.ReadTable(topology, ordered("in"), expiringRows(ttl)).Write(out)
	return topology
}

func expiringTotals(ttl, delay int) *millrace.Topology {
	topology := millrace.NewTopology()
	millrace.Reduce(millrace.Read(topology, delayed("in", delay)), expiringRows(ttl), func(_, a, b string) string { return a + b }).Write(out)
	return topology
}

func TestExpiryIsADelete(t *testing.T) {
	t.Parallel()
	everywhere(t, expiringTable(10), func(t *testing.T, d *driver) {
		d.send("in", "a=1@0 b=1@1 b=2@5 c=1@9")
		d.expect(t, "a=1@0 b=1@1 b=2@5 c=1@9")
		d.send("in", "c=2@14")
		d.expect(t, "c=2@14 a=∅@10")
		d.send("in", "c=older@6 d=1@16")
		d.expect(t, "c=older@6 d=1@16 b=∅@15 c=∅@16")
		d.Finish()
		d.expect(t, "")
	})
}

func TestAggregateStartsAgainAfterASilenceInEventTime(t *testing.T) {
	t.Parallel()
	everywhere(t, expiringTotals(10, 8), func(t *testing.T, d *driver) {
		d.send("in", "a=x@0 b=x@0")
		d.expect(t, "a=x@0 b=x@0")
		d.send("in", "a=z@15 b=z@15") // Each may yet be bridged.
		d.expect(t, "")
		d.send("in", "a=y@8 c=x@18")
		d.expect(t, "a=xy@8 c=x@18 a=xyz@15 b=∅@10 b=z@15")
		d.send("in", "d=behind@1")
		d.expect(t, "d=behind@10")
	})
}

func TestSummaryExpires(t *testing.T) {
	t.Parallel()
	topology := millrace.NewTopology()
	millrace.Summarize(millrace.Read(topology, delayed("in", 5)), expiringRows(10), millrace.Max(func(v string) string { return v })).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=7@0 a=3@9 a=1@19 a=0@24")
		d.expect(t, "a=7@0 a=7@9 a=∅@19 a=1@19 a=1@24")
	})
}

func TestTTLCanBeAddedToATableOrShortened(t *testing.T) {
	d := &driver{Driver: millracetest.New(t, expiringTable(0), millracetest.Config{})}
	d.send("in", "a=1@0 b=1@50 c=1@100")
	d.Upgrade(expiringTable(80))
	d.send("in", "c=2@101")
	d.expect(t, "a=1@0 b=1@50 c=1@100 a=∅@80 c=2@101")
	d.Upgrade(expiringTable(20))
	d.send("in", "c=3@102")
	d.expect(t, "b=∅@70 c=3@102")
	expectError(t, d.Try(func() { d.Upgrade(expiringTable(21)) }), "was kept with a TTL of 20ms and is now kept with a TTL of 21ms")
}

func TestTTLIsAddedToAnAggregateOnlyWithConsent(t *testing.T) {
	d := &driver{Driver: millracetest.New(t, expiringTotals(0, 0), millracetest.Config{})}
	d.send("in", "a=x@0 a=y@50 b=x@55")
	d.expect(t, "a=x@0 a=xy@50 b=x@55")
	edited := expiringTotals(10, 0)
	expectError(t, d.Try(func() { d.Upgrade(edited) }), `is now kept with a TTL of 10ms, so its saved rows are not what the topology would give`)
	d.Crash()
	edited.NoBackfill("rows")
	d.Upgrade(edited)
	d.send("in", "b=y@60")
	d.expect(t, "b=xy@60 a=∅@60")
}

func groupSizes(store millrace.Store[string, int64]) *millrace.Topology {
	topology := millrace.NewTopology()
	rows := millrace.ReadTable(topology, ordered("in"), expiringRows(100))
	counts := millrace.CountGroups(millrace.GroupBy(rows, func(k, v string) (string, string) { return v, k }), store)
	counts.Write(millrace.Topic[string, int64]{Name: store.Name})
	return topology
}

func TestEmptyGroupIsDeleted(t *testing.T) {
	t.Parallel()
	sizes := millrace.Topic[string, int64]{Name: "sizes"}
	everywhere(t, groupSizes(millrace.Store[string, int64]{Name: "sizes", DeleteEmpty: true}), func(t *testing.T, d *driver) {
		d.send("in", "a=x@1 b=x@2 a=y@3 b=y@4 c=x@5 a=∅@6")
		expect(t, d, sizes, "x=1@1 x=2@2 x=1@3 y=1@3 x=∅@4 y=2@4 x=1@5 y=1@6")
		d.send("in", "d=z@104")
		expect(t, d, sizes, "z=1@104 y=∅@104")
	})
}

func TestDeleteEmptyOnSavedGroups(t *testing.T) {
	d := &driver{Driver: millracetest.New(t, groupSizes(millrace.Store[string, int64]{Name: "sizes"}), millracetest.Config{})}
	d.send("in", "a=x@1 b=x@2")
	edited := groupSizes(millrace.Store[string, int64]{Name: "sizes", DeleteEmpty: true})
	expectError(t, d.Try(func() { d.Upgrade(edited) }), "give it a new name and set DropUnclaimedState")
	d.Crash()
	edited.NoBackfill("sizes")
	d.Upgrade(edited)
	d.send("in", "c=x@3 c=y@4 c=∅@5")
	// The saved group's size is not known, so it is never taken for empty.
	expect(t, d, millrace.Topic[string, int64]{Name: "sizes"}, "x=1@1 x=2@2 x=3@3 x=2@4 y=1@4 y=∅@5")

	d = &driver{Driver: millracetest.New(t, groupSizes(millrace.Store[string, int64]{Name: "sizes"}), millracetest.Config{DropUnclaimedState: true})}
	d.send("in", "a=x@1 b=y@2 b=x@3")
	d.Upgrade(groupSizes(millrace.Store[string, int64]{Name: "anew", DeleteEmpty: true}))
	d.send("in", "a=∅@4 b=∅@5")
	expect(t, d, millrace.Topic[string, int64]{Name: "anew"}, "x=2@3 x=1@4 x=∅@5")
}

func TestTTLMistakes(t *testing.T) {
	topology := millrace.NewTopology()
	store := func(name string) millrace.Store[string, int64] {
		return millrace.Store[string, int64]{Name: name, TTL: time.Hour}
	}
	in := millrace.Read(topology, ordered("in"))
	counts := millrace.Count(in, millrace.Store[string, int64]{Name: "a", DeleteEmpty: true})
	millrace.CountGroups(millrace.GroupBy(counts, func(k string, n int64) (string, int64) { return k, n }), store("b"))
	millrace.Cogroup(millrace.Folds(millrace.Fold(in, func(_ string, n int64, _ string) int64 { return n })), store("c"))
	millrace.Count(in, millrace.Store[string, int64]{Name: "d", TTL: -time.Hour})
	millrace.Summarize(in, store("e"), millrace.CountDistinct(func(v string) string { return v }))
	millrace.Count(millrace.Read(topology, topic{Name: "bare"}), store("f"))
	expectMistakes(t, topology, "only the aggregates of a GroupBy", "give the TTL to the table that is grouped", "Merge and Aggregate",
		"TTL is -1h0m0s", "an exact distinct count", "declares no Watermark")
}
