package apitest_test

import (
	"fmt"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func suppressedRows(topology *millrace.Topology, in topic, how millrace.Suppression) millrace.Table[string, string] {
	return millrace.Suppress(millrace.ReadTable(topology, in, millrace.Store[string, string]{Name: "rows", NoCache: true}), how)
}

func suppression(how millrace.Suppression) *millrace.Topology {
	topology := millrace.NewTopology()
	suppressedRows(topology, topic{Name: "in"}, how).Write(out)
	return topology
}

// inOneTask is everywhere for results that depend on which keys share a task.
func inOneTask(t *testing.T, topology *millrace.Topology, test func(*testing.T, *driver)) {
	t.Helper()
	for _, cfg := range []millracetest.Config{{}, {Backend: millrace.LSM, MemoryBytes: 1}} {
		for _, restarts := range []bool{false, true} {
			t.Run(fmt.Sprint(cfg.Backend, ", restarts ", restarts), func(t *testing.T) {
				test(t, &driver{Driver: millracetest.New(t, topology, cfg), restarts: restarts})
			})
		}
	}
}

func TestSuppressTimesAKeyFromItsFirstUpdate(t *testing.T) {
	inOneTask(t, suppression(millrace.Suppression{For: ms(10)}), func(t *testing.T, d *driver) {
		d.send("in", "A=1@0 A=2@6 B=1@9")
		d.expect(t, "")
		d.send("in", "B=2@10")
		d.expect(t, "A=2@6")
		// The clock has survived any restart, so this is due on arrival.
		d.send("in", "C=1@0")
		d.expect(t, "C=1@0")
		d.send("in", "E=1@9 D=1@9 F=1@8 D=∅@3 A=3@19")
		d.expect(t, "F=1@8 B=2@10 D=∅@3 E=1@9")
		d.Finish()
		d.expect(t, "A=3@19")
	})
}

func TestSuppressedTableIsWhatWasLastEmitted(t *testing.T) {
	topology := millrace.NewTopology()
	rows, joined := suppressedRows(topology, topic{Name: "in"}, millrace.Suppression{For: ms(10)}), topic{Name: "joined"}
	millrace.Map(millrace.Changes(rows), func(_ string, c millrace.Change[string]) string { return fmt.Sprint(c.Old, ">", c.New) }).Write(out)
	millrace.LeftJoinTable(millrace.Read(topology, topic{Name: "probes"}), rows, pair).Write(joined)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		for _, step := range []struct{ updates, emitted, seen string }{
			{"k=1@0 k=2@1", "", "none"},
			{"k=3@10", "k=none>3@10", "3"},
			{"k=4@11 k=∅@12", "", "3"},
			{"k=5@21", "k=3>5@21", "5"},
		} {
			d.send("in", step.updates)
			d.expect(t, step.emitted)
			d.send("probes", "k=p@0")
			expect(t, d, joined, "k=p+"+step.seen+"@0")
		}
	})
}

func TestSuppressEmitsTheOldestEarlyOverALimit(t *testing.T) {
	inOneTask(t, suppression(millrace.Suppression{For: ms(100), MaxRecords: 2}), func(t *testing.T, d *driver) {
		d.send("in", "b=1@2 a=1@3 b=2@4")
		d.expect(t, "")
		d.send("in", "c=1@5 d=1@1")
		d.expect(t, "b=2@4 d=1@1")
	})
	// An int64 key and its value are 8 bytes each, and so is an old value.
	topology, numbers := millrace.NewTopology(), millrace.Topic[int64, int64]{Name: "numbers"}
	millrace.Suppress(millrace.ReadTable(topology, millrace.Topic[int64, int64]{Name: "in"}, millrace.Store[int64, int64]{Name: "rows"}),
		millrace.Suppression{For: ms(100), MaxBytes: 32}).
		Write(numbers)
	inOneTask(t, topology, func(t *testing.T, d *driver) {
		for i, step := range []struct {
			key  int64
			want string
		}{{1, ""}, {2, ""}, {2, ""}, {3, "1=0@1"}, {1, "2=2@3 3=3@4"}} {
			millracetest.InputOf(d.Driver, millrace.Topic[int64, int64]{Name: "in"}).Put(step.key, int64(i), at(int64(i+1)))
			expect(t, d, numbers, step.want)
			if d.restarts {
				d.Restart()
			}
		}
	})
}

func TestSuppressFailsWhenFullIfAskedTo(t *testing.T) {
	inOneTask(t, suppression(millrace.Suppression{For: ms(10), MaxRecords: 1, FailWhenFull: true}), func(t *testing.T, d *driver) {
		d.send("in", "a=1@0 b=1@10")
		d.expect(t, "a=1@0")
		expectError(t, d.Try(func() { d.send("in", "c=1@11") }), "2 keys, and MaxRecords is 1")
		d.expect(t, "")
	})
	inOneTask(t, suppression(millrace.Suppression{For: ms(10), MaxBytes: 8, FailWhenFull: true}), func(t *testing.T, d *driver) {
		expectError(t, d.Try(func() { d.send("in", "a=0123456789@0") }), "MaxBytes is 8")
	})
}

func TestSuppressHoldsTheWatermark(t *testing.T) {
	topology := millrace.NewTopology()
	listTens(suppressedRows(topology, delayed("in", 5), millrace.Suppression{For: ms(20)}).Updates())
	everywhere(t, topology, func(t *testing.T, d *driver) {
		// The held update belongs to an earlier window than its timer.
		d.send("in", "k=1@12 k=2@9 a=1@31")
		expect(t, d, tens, "")
		// With several tasks, this key's is not k's.
		d.send("in", "a=2@37")
		expect(t, d, tens, "k=2@9")
		d.expect(t, "")
	})
}

func TestARecordFromTheFutureEndsNoSuppression(t *testing.T) {
	cfg := millracetest.Config{Now: at(0), MaxAhead: ms(100)}
	d := &driver{Driver: millracetest.New(t, suppression(millrace.Suppression{For: ms(10)}), cfg)}
	d.send("in", "a=1@0 b=1@101")
	d.expect(t, "")
	d.send("in", "b=2@10")
	d.expect(t, "a=1@0 b=2@10")
}

func TestSuppressMistakes(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.Suppress(millrace.ReadTable(topology, barePrices, priceHistory(1)), millrace.Suppression{})
	rows := suppressedRows(topology, topic{Name: "in"}, millrace.Suppression{For: -ms(1)})
	millrace.Suppress(rows, millrace.Suppression{})
	millrace.Suppress(rows, millrace.Suppression{MaxBytes: -1}, millrace.Named("a"))
	millrace.Suppress(rows, millrace.Suppression{FailWhenFull: true}, millrace.Named("b"))
	expectMistakes(t, topology, "is versioned", "at least 0s", "millrace.Named", "MaxBytes is -1", "no limit to reach")
}
