package kafka_test

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/kafka"
)

func TestAnInputStartsWhereResumeAtSays(t *testing.T) {
	r := newRig(t)
	in := r.topic("in", 1)
	r.send(in, event{"a", 100, 0}, event{"a", 10, 5}, event{"a", 1, 9})
	totals := map[string]int64{}
	for name, test := range map[string]struct {
		resume millrace.Resume
		total  int64
	}{
		"earliest": {"earliest", 111},
		"latest":   {millrace.FromEnd, 0},
		"time":     {millrace.FromTime(time.UnixMilli(epoch + 5)), 11},
		"offsets":  {millrace.FromOffsets(2), 1},
	} {
		out, cfg := r.topic(name+"-out", 1), r.config()
		cfg.Application, cfg.ResumeAt = r.Name(name), resumeAt{in.Name: test.resume}
		r.start(summing(in, out), cfg).awaitActive(1)
		totals[out.Name] = test.total
	}
	r.send(in, event{"a", 1000, 10})
	for out, total := range totals {
		r.awaitTable(topic{Name: out}, map[string]int64{"a": total + 1000})
	}
}

func TestAStartThatCannotBeIsRefused(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, ones(3, 1)...)
	cfg.ResumeAt = resumeAt{"other": millrace.FromEnd, in.Name: "first"}
	if _, err := kafka.New(summing(in, out), cfg); err == nil || !strings.Contains(err.Error(), "does not read") || !strings.Contains(err.Error(), "use start, end") {
		t.Errorf("got %v", err)
	}
	for want, said := range map[string]millrace.Resume{
		"give one for each":             millrace.FromOffsets(1, 1),
		"its start, 0, to its end, 3":   millrace.FromOffsets(4),
		"give a time that has passed, ": millrace.FromTime(time.Now().Add(time.Hour)),
	} {
		cfg.ResumeAt = resumeAt{in.Name: said}
		r.start(summing(in, out), cfg).fails(want, "ResumeAt", in.Name)
	}
	cfg.ResumeAt = resumeAt{in.Name: millrace.FromOffsets(1)}
	r.sumUp(summing(in, out), cfg, out, each(1, 2))

	cfg.Application, cfg.StateDir = r.Name("moved"), t.TempDir()
	r.setOffset(cfg.Application, in.Name, 2, "")
	r.start(summing(in, out), cfg).fails("has offsets in it", "leave it out of ResumeAt")
}

func TestTheEndIsWhereItWasAtTheFirstStart(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	cfg.ResumeAt = resumeAt{in.Name: millrace.FromEnd}
	r.send(in, ones(80, 8)...)

	// This start ends before it has joined the group, let alone committed.
	r.topic("app-sums-changelog", 2, "cleanup.policy=delete")
	r.start(summing(in, out), cfg).fails("cleanup.policy")
	r.send(in, ones(8, 8)...)
	r.setPolicy(r.Name("app-sums-changelog"), "compact")

	other := cfg
	other.StateDir = t.TempDir()
	first, second := r.start(summing(in, out), cfg), r.start(summing(in, out), other)
	r.awaitTable(out, each(8, 1))
	first.stop()
	second.stop()

	// It applies neither to a restart nor to a new partition.
	r.grow(in, 3)
	r.send(in, ones(8, 8)...)
	r.sumUp(summing(in, out), cfg, out, each(8, 2))
	r.checkCounting(out)
}

func TestAnInputThatAnEditAddsHasAStart(t *testing.T) {
	r := newRig(t)
	in, added, rows, out, copies, cfg := r.topic("in", 1), r.topic("added", 1), r.topic("rows", 1), r.topic("out", 1), r.topic("copies", 1), r.config()
	r.send(in, ones(2, 1)...)
	r.send(added, event{"old", 1, 0})
	r.send(rows, event{"old", 1, 0})
	r.sumUp(summing(in, out), cfg, out, each(1, 2))
	r.send(in, ones(1, 1)...)

	edited := summing(in, out)
	millrace.ReadTable(edited, rows, store{Name: "rows"})
	cfg.ResumeAt = resumeAt{rows.Name: millrace.FromEnd}
	r.start(edited, cfg).fails("would lack the rows", "leave the input out of ResumeAt")

	edited = summing(in, out)
	millrace.Read(edited, added).Write(copies)
	cfg.ResumeAt = resumeAt{in.Name: millrace.FromEnd, added.Name: millrace.FromEnd}
	r.start(edited, cfg).awaitActive(2)
	r.send(added, event{"new", 2, 1})
	r.awaitLines(copies, "new=2")
	r.awaitTable(out, each(1, 3))
}

func TestATableThatStartsLateHasItsEarlierRows(t *testing.T) {
	r := newRig(t)
	orders, prices, out, changes, cfg := r.topic("orders", 2), r.topic("prices", 2, "cleanup.policy=compact"), r.topic("out", 1), r.topic("changes", 1), r.config()
	r.send(prices, event{"a", 1, 0}, event{"a", 2, 1}, event{"b", 3, 2}, event{"gone", 4, 3})
	gone := r.record(prices, event{"gone", 0, 4})
	gone.Value = nil
	r.Produce(gone)
	r.send(orders, event{"a", 1000, 5})

	topology := millrace.NewTopology()
	table := millrace.ReadTable(topology, prices, store{Name: "prices"})
	table.Write(changes)
	millrace.JoinTable(millrace.Read(topology, orders), table, func(_ string, n, price int64) int64 { return n * price }).Write(out)
	cfg.ResumeAt = resumeAt{orders.Name: millrace.FromEnd, prices.Name: millrace.FromEnd}
	r.start(topology, cfg).awaitActive(2)
	r.send(prices, event{"c", 5, 6})
	r.awaitLines(changes, "c=5") // or the order might be fetched first
	r.send(orders, event{"a", 10, 7}, event{"b", 10, 8}, event{"gone", 10, 9}, event{"c", 10, 10})
	r.awaitLines(out, "a=20", "b=30", "c=50")
	r.awaitLines(changes, "c=5")
}
