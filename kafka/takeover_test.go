package kafka_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/savepoint"
)

// streamsMetadata is what Kafka Streams commits with an offset.
const streamsMetadata = "AgAAAYvP2TMAAAAAAA=="

func (r *rig) sendDelete(to topic, key string, at int64) {
	tombstone := r.record(to, event{key, 0, at})
	tombstone.Value = nil
	r.Produce(tombstone)
}

func TestATableWithNoChangelogIsTakenOverFromItsInput(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"in place", "shuffled", "outdated changelog"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			rows, asks, out, updates, cfg := r.topic("rows", 1), r.topic("asks", 1), r.topic("out", 1), r.topic("updates", 1), r.config()
			switch name {
			case "shuffled":
				cfg.Reshuffle, cfg.Partitions = []string{rows.Name}, 3
			case "outdated changelog":
				r.send(r.topic("app-rows-changelog", 1, "cleanup.policy=compact"), event{"a", 1, 0}, event{"gone", 2, 0})
			}
			r.send(rows, event{"a", 1, 0}, event{"gone", 2, 0}, event{"a", 7, 1}, event{"b", 8, 1})
			r.sendDelete(rows, "gone", 2)
			r.setOffset(cfg.Application, rows.Name, 5, streamsMetadata)
			r.send(rows, event{"new", 9, 3})
			r.send(asks, event{"a", 0, 4}, event{"b", 0, 4}, event{"gone", 0, 4}, event{"new", 0, 4})
			topology := millrace.NewTopology()
			table := millrace.ReadTable(topology, rows, store{Name: "rows"})
			table.Write(updates)
			millrace.LeftJoinTable(millrace.Read(topology, asks), table, func(_ string, _ int64, row millrace.Optional[int64]) int64 { return row.Value }).Write(out)
			r.start(topology, cfg)
			r.awaitLines(out, "a=7", "b=8", "gone=0", "new=9")
			r.awaitLines(updates, "new=9")
		})
	}
}

// totalling writes the sum of a table's rows under the key "all".
func totalling(rows, out topic) *millrace.Topology {
	t := millrace.NewTopology()
	groups := millrace.GroupBy(millrace.ReadTable(t, rows, store{Name: "rows"}), func(_ string, v int64) (string, int64) { return "all", v })
	millrace.ReduceGroups(groups, store{Name: "total"}, add, func(_ string, total, v int64) int64 { return total - v }).Write(out)
	return t
}

func TestAnAggregateOfATableThatIsTakenOver(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		logged  string // the store that has a changelog
		offset  int64
		written bool // the output has the total of 15
	}{
		"goes on from its changelog":     {logged: "total", offset: 2, written: true},
		"is filled without one":          {offset: 2, written: true},
		"is filled with an empty output": {offset: 2},
		"is filled from logged rows":     {logged: "rows", written: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			rows, out, cfg := r.topic("rows", 1), r.topic("out", 1), r.config()
			r.send(rows, event{"a", 7, 0}, event{"b", 8, 0})
			r.setOffset(cfg.Application, rows.Name, c.offset, streamsMetadata)
			switch c.logged {
			case "total":
				r.send(r.topic("app-total-changelog", 1, "cleanup.policy=compact"), event{"all", 15, 0})
			case "rows":
				r.send(r.topic("app-rows-changelog", 1, "cleanup.policy=compact"), event{"a", 7, 0}, event{"b", 8, 0})
			}
			if c.written {
				r.send(out, event{"all", 15, 0})
			}
			app := r.start(totalling(rows, out), cfg)
			if app.awaitActive(2); c.offset > 0 {
				r.awaitLines(out, "all=15")
			}
			r.send(rows, event{"a", 100, 1})
			r.awaitTable(out, map[string]int64{"all": 108})
		})
	}
}

func TestAJoinWithNoChangelogIsFilledBeforeAnAggregateThatHasOne(t *testing.T) {
	r := newRig(t)
	orders, products, out, cfg := r.topic("orders", 1), r.topic("products", 1), r.topic("out", 1), r.config()
	r.send(orders, event{"a", 7, 0}, event{"b", 8, 0})
	r.send(products, event{"p", 10, 0})
	r.setOffset(cfg.Application, orders.Name, 2, streamsMetadata)
	r.setOffset(cfg.Application, products.Name, 1, streamsMetadata)
	r.send(r.topic("app-total-changelog", 1, "cleanup.policy=compact"), event{"all", 150, 0})
	r.send(products, event{"p", 100, 1})
	topology := millrace.NewTopology()
	priced := millrace.JoinForeignKey(millrace.ReadTable(topology, orders, store{Name: "orders"}), millrace.ReadTable(topology, products, store{Name: "products"}),
		func(string, int64) millrace.Optional[string] { return millrace.Some("p") }, func(_ string, n, price int64) int64 { return n * price }, millrace.Named("priced"))
	groups := millrace.GroupBy(priced, func(_ string, v int64) (string, int64) { return "all", v })
	millrace.ReduceGroups(groups, store{Name: "total"}, add, func(_ string, total, v int64) int64 { return total - v }).Write(out)
	r.start(topology, cfg)
	r.awaitTable(out, map[string]int64{"all": 1500})
}

func TestATableWhoseInputHasLostItsStartIsNotTakenOver(t *testing.T) {
	r := newRig(t)
	rows, asks, out, cfg := r.topic("rows", 1), r.topic("asks", 1), r.topic("out", 1), r.config()
	r.send(rows, event{"a", 7, 0}, event{"b", 8, 0})
	r.send(asks, event{"b", 0, 1})
	r.setOffset(cfg.Application, rows.Name, 2, streamsMetadata)
	var offsets kadm.Offsets
	offsets.AddOffset(rows.Name, 0, 1, -1)
	deleted, err := r.Admin.DeleteRecords(t.Context(), offsets)
	r.Must(errors.Join(err, deleted.Error()))
	for range 2 {
		r.start(lookingUp(rows, asks, out, false), cfg).fails(`store "rows" has no rows`, "offsets 0 to 0", "SkipGaps")
	}
	cfg.SkipGaps = true
	r.start(lookingUp(rows, asks, out, false), cfg)
	r.awaitLines(out, "b=8")
}

func TestStateOfKafkaStreamsThatWouldBeLeftBehindIsRefused(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	log := r.topic("app-totals-changelog", 1, "cleanup.policy=compact")
	r.send(log, event{"a", 7, 0})
	r.send(in, event{"a", 7, 0}, event{"a", 1, 0})
	r.setOffset(cfg.Application, in.Name, 1, streamsMetadata)
	r.start(summing(in, out), cfg).fails(log.Name, "that name", "DropUnclaimedState")

	versioned := millrace.NewTopology()
	millrace.ToTable(millrace.Read(versioned, in), millrace.VersionedStore[string, int64]{Name: "totals"})
	r.start(versioned, cfg).fails(log.Name, "only a key-value store can be taken over")

	named := millrace.NewTopology()
	millrace.Reduce(millrace.Read(named, in), store{Name: "totals"}, add).Write(out)
	r.start(named, cfg)
	r.awaitLines(out, "a=8")
}

func TestStateWhoseOffsetsHaveExpiredIsNotTakenOver(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, event{"a", 3, 0}, event{"a", 4, 1}, event{"a", 1, 2})
	r.send(r.topic("app-sums-changelog", 1, "cleanup.policy=compact"), event{"a", 7, 1})
	for range 2 {
		r.start(summing(in, out), cfg).fails("has no offsets", "--reset-offsets")
	}
	r.Await("the group to empty", func() bool { return len(r.Members(cfg.Application)) == 0 })
	r.setOffset(cfg.Application, in.Name, 2, "")
	r.start(summing(in, out), cfg)
	r.awaitLines(out, "a=8")
}

func TestASavepointIsNotMixedWithRowsThatAreThere(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(r.topic("app-sums-changelog", 1, "cleanup.policy=compact"), event{"a", 7, 0})
	r.send(in, event{"a", 1, 0})
	cfg.FromSavepoint = t.TempDir()
	r.Must(new(savepoint.Draft).Write(t.Context(), savepoint.Dir(cfg.FromSavepoint)))
	r.start(summing(in, out), cfg).fails("already has rows", "new Application")
	cfg.Application, cfg.StateDir = r.Name("next"), t.TempDir()
	r.start(summing(in, out), cfg)
	r.awaitLines(out, "a=1")
}
