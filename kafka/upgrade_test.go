package kafka_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

func productOf(_ string, amount int64) millrace.Optional[string] {
	return millrace.Some(fmt.Sprint("p", amount/1000))
}

func TestAnAddedJoinHasTheSavedRowsOnce(t *testing.T) {
	r := newRig(t)
	orders, products, out := r.topic("orders", 2), r.topic("products", 2), r.topic("out", 1)
	build := func(joined bool) *millrace.Topology {
		t := millrace.NewTopology()
		left, right := millrace.ReadTable(t, orders, store{Name: "orders"}), millrace.ReadTable(t, products, store{Name: "products"})
		if joined {
			millrace.JoinForeignKey(left, right, productOf, add).Write(out)
		}
		return t
	}
	r.send(orders, event{"o1", 1400, 0}, event{"o3", 2007, 0})
	r.send(products, event{"p2", 20_000, 0})
	cfg := r.config()
	old := r.start(build(false), cfg)
	r.Await("the saved rows", func() bool {
		return len(r.Read(cfg.Application+"-orders-changelog"))+len(r.Read(cfg.Application+"-products-changelog")) == 3
	})

	// The new instance waits while the old one runs.
	cfg.StateDir = t.TempDir()
	app := r.start(build(true), cfg)
	r.Await("both members", func() bool { return len(r.Members(cfg.Application)) == 2 })
	old.stop()
	r.awaitLines(out, "o3=22007")
	app.stop()

	r.start(build(true), cfg)
	r.send(products, event{"p1", 10_000, 1})
	r.awaitLines(out, "o3=22007", "o1=11400")
	r.send(orders, event{"o1", 1450, 2}, event{"o2", 1005, 3})
	r.awaitLines(out, "o3=22007", "o1=11400", "o1=11450", "o2=11005")
}

func TestSavedRowsMeetASavedGlobalTable(t *testing.T) {
	r := newRig(t)
	in, rates, rows, old, out := r.topic("in", 1), r.topic("rates", 1), r.topic("rows", 2), r.topic("old", 1), r.topic("out", 1)
	build := func(more bool) *millrace.Topology {
		t := millrace.NewTopology()
		global, table := millrace.ReadGlobalTable(t, rates, store{Name: "rates"}), millrace.ReadTable(t, rows, store{Name: "rows"})
		rate := func(string, int64) string { return "rate" }
		millrace.JoinGlobal(millrace.Read(t, in), global, rate, add).Write(old)
		if table.Write(old); more {
			millrace.JoinGlobal(table.Updates(), global, rate, add).Write(out)
		}
		return t
	}
	r.send(rates, event{"rate", 100, 0})
	r.send(in, event{"in", 0, 0})
	r.send(rows, ones(4, 4)...)
	cfg := r.config()
	app := r.start(build(false), cfg)
	r.awaitLines(old, "in=100", "k0=1", "k1=1", "k2=1", "k3=1")
	app.stop()
	r.start(build(true), cfg)
	r.awaitLines(out, "k0=101", "k1=101", "k2=101", "k3=101")
}

func TestAnInterruptedBackfillWritesEachRowOnce(t *testing.T) {
	r := newRig(t)
	in, old, out := r.topic("in", 1), r.topic("old", 1), r.topic("out", 1)
	var calls atomic.Int64
	build := func(written bool) *millrace.Topology {
		t := millrace.NewTopology()
		rows := millrace.ReadTable(t, in, store{Name: "rows"})
		if rows.Write(old); written {
			millrace.MapTable(rows, func(_ string, v int64) int64 {
				switch calls.Add(1) {
				case 10:
					time.Sleep(2100 * time.Millisecond) // The rows before it are committed meanwhile.
				case 20:
					panic("interrupted")
				}
				return v
			}).Write(out)
		}
		return t
	}
	r.send(in, ones(30, 30)...)
	cfg := r.config()
	app := r.start(build(false), cfg)
	r.awaitTable(old, each(30, 1))
	app.stop()

	r.start(build(true), cfg).fails("interrupted")
	r.Await("the first rows", func() bool { return len(r.Read(out.Name)) >= 9 })
	r.start(build(true), cfg).awaitActive(1)
	r.awaitLines(out, r.lines(old)...)
}

func TestAWindowResumesWhenAnInputIsMergedInBeforeItsOwn(t *testing.T) {
	r := newRig(t)
	a, b, out := r.topic("a", 3), r.topic("b", 1), r.topic("out", 1)
	for _, in := range []*topic{&a, &b} {
		in.Key = func(int64) string { return "k" }
		in.Watermark, in.IdleAfter, in.FollowClock = millrace.InOrder(), 200*time.Millisecond, true
	}
	build := func(inputs ...topic) *millrace.Topology {
		t := millrace.NewTopology()
		s := millrace.Read(t, inputs[0])
		for _, in := range inputs[1:] {
			s = s.Merge(millrace.Read(t, in))
		}
		sums, _ := millrace.ReduceWindows(s, millrace.Tumbling{Size: time.Hour}, millrace.WindowStore[string, int64]{Name: "sums"}, add)
		named(sums).Write(out)
		return t
	}
	hour, cfg := time.Hour.Milliseconds(), r.config()
	var want []string
	for i, inputs := range [][]topic{{a}, {b, a}, {a, b}} {
		// Each run closes the window that the one before has left open, and adds to the next.
		start := int64(i) * hour
		for _, in := range inputs {
			for partition := range int32(r.partitions[in.Name]) {
				r.sendTo(in, partition, event{"k", 1, start})
			}
		}
		app := r.start(build(inputs...), cfg)
		r.Await("the open window", func() bool { return app.Stats().Read >= int64(2+len(inputs)) && app.Stats().Commits > 4 })
		r.awaitLines(out, want...)
		app.stop()
		want = append(want, fmt.Sprintf("k@%d=%d", start, 2+len(inputs)))
	}
}

func TestTheFirstReleasesApplicationTakesAnEdit(t *testing.T) {
	r, cfg := storedRig(t)
	for _, name := range []string{"extra", "total"} {
		r.Must(r.Fake.CreateTopic(name, 1, map[string]string{"retention.ms": "-1"}))
		r.partitions[name] = 1
	}
	data, err := os.ReadFile("testdata/v1.json")
	r.Must(err)
	var d dump
	r.Must(json.Unmarshal(data, &d))
	for name, records := range d {
		r.refill(name, records)
	}
	r.recordIDs(d, "orders", "prices")

	edited := millrace.NewTopology()
	extra := millrace.Read(edited, topic{Name: "extra", Watermark: millrace.InOrder()})
	orders := millrace.Read(edited, topic{Name: "orders", Watermark: millrace.InOrder()})
	prices := millrace.ReadTable(edited, topic{Name: "prices"}, millrace.VersionedStore[string, int64]{Name: "prices", History: time.Hour})
	bills := millrace.JoinTable(orders, prices, add)
	millrace.Count(bills, store{Name: "counts"}).Write(topic{Name: "counts"})
	all := millrace.GroupBy(prices, func(_ string, price int64) (string, int64) { return "all", price })
	millrace.ReduceGroups(all, store{Name: "total"}, add, func(_ string, a, b int64) int64 { return a - b }).Write(topic{Name: "total"})
	sums, _ := millrace.ReduceWindows(extra.Merge(shuffled(bills)), millrace.Tumbling{Size: time.Second}, millrace.WindowStore[string, int64]{Name: "sums"}, add)
	named(sums).Write(topic{Name: "sums"})

	r.send(topic{Name: "orders"}, event{"a", 0, 250}, event{"a", 0, 350}, event{"a", 0, 1000})
	r.send(topic{Name: "extra"}, event{"a", 5000, 500}, event{"a", 0, 1000})
	r.start(edited, cfg)
	r.awaitLines(topic{Name: "sums"}, "a@0=5111")
	r.awaitLines(topic{Name: "total"}, "all=100")
	r.awaitTable(topic{Name: "counts"}, map[string]int64{"a": 4})
}

// recordIDs gives refilled metadata the ids that some inputs have now.
func (r *rig) recordIDs(d dump, inputs ...string) {
	topics, err := r.Admin.ListTopics(r.t.Context(), inputs...)
	r.Must(err)
	ids := map[string]string{}
	for name, topic := range topics {
		ids[name] = topic.ID.String()
	}
	for _, record := range d["app-progress"] {
		if string(record.Key) == "catalog" {
			var catalog map[string]any
			r.Must(json.Unmarshal(record.Value[2:], &catalog))
			catalog["topics"] = ids
			value, _ := json.Marshal(catalog)
			r.Produce(&kgo.Record{Topic: "app-progress", Key: record.Key, Value: slices.Concat(record.Value[:2], value)})
		}
	}
}

func TestRecordsOnTheirWaySurviveAnInputMergedInBeforeTheirs(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	a, b, out := r.topic("a", 3), r.topic("b", 1), r.topic("out", 1)
	for _, in := range []*topic{&a, &b} {
		in.Key = func(int64) string { return "k" }
		in.Watermark, in.IdleAfter, in.FollowClock = millrace.InOrder(), 200*time.Millisecond, true
	}
	build := func(merged bool) *millrace.Topology {
		t := millrace.NewTopology()
		s := millrace.Read(t, a)
		if merged {
			s = millrace.Read(t, b).Merge(s)
		}
		sums, _ := millrace.ReduceWindows(s, millrace.Tumbling{Size: time.Hour}, millrace.WindowStore[string, int64]{Name: "sums"}, add)
		named(sums).Write(out)
		return t
	}
	cfg := r.config()
	cfg.Partitions = 1
	for partition := range int32(3) {
		r.sendTo(a, partition, event{"k", 1, 0})
	}
	heal := r.stall(topic{Name: cfg.Application + "-sums-repartition"}, 0)
	app := r.start(build(false), cfg)
	app.awaitStats("records in the shuffle", func(s kafka.Stats) bool { return s.Read == 3 })
	app.stop()
	heal()

	hour := time.Hour.Milliseconds()
	r.sendTo(b, 0, event{"k", 10, 1}, event{"k", 0, hour})
	for partition := range int32(3) {
		r.sendTo(a, partition, event{"k", 0, hour})
	}
	r.start(build(true), cfg)
	r.awaitLines(out, "k@0=13")
}
