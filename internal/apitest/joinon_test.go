package apitest_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/millracetest"
)

type (
	maybeText = millrace.Optional[string]
	outerPair = millrace.Pair[maybeText, maybeText, maybeText]
)

// column is a value's first letter, or absent for a dash.
func column(_, v string) maybeText { return maybeText{Value: v[:1], Present: v[0] != '-'} }

func TestOuterJoinOnRetractsAndRestores(t *testing.T) {
	t.Parallel()
	topology, pairs := millrace.NewTopology(), millrace.Topic[outerPair, string]{Name: "pairs"}
	millrace.OuterJoinTablesOn(textTable(topology, "l"), textTable(topology, "r"), column, column,
		func(_, l, r maybeText) string { return fmt.Sprint(l, "+", r) }).Write(pairs)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		for _, step := range [][3]string{
			{"l", "a=x1@1 b=x2@9", "{x a none}=x1+none@1 {x b none}=x2+none@9"},
			{"r", "p=x3@3", "{x a none}=∅@3 {x a p}=x1+x3@3 {x b none}=∅@9 {x b p}=x2+x3@9"},
			{"r", "q=x4@10", "{x a q}=x1+x4@10 {x b q}=x2+x4@10"},
			{"l", "b=y2@11", "{x b p}=∅@11 {x b q}=∅@11 {y b none}=y2+none@11"},
			{"l", "a=-@12", "{x a p}=∅@12 {x a q}=∅@12 {x none p}=none+x3@12 {x none q}=none+x4@12 {none a none}=-+none@12"},
			{"r", "p=-@13 q=∅@14", "{x none p}=∅@13 {none none p}=none+-@13 {x none q}=∅@14"},
		} {
			d.send(step[0], step[1])
			expectText(t, d, pairs, step[2])
		}
	})
}

func TestSemiAndAntiJoinsChangeOnlyWithTheFirstAndLastPartner(t *testing.T) {
	t.Parallel()
	topology, without := millrace.NewTopology(), topic{Name: "without"}
	left, right := textTable(topology, "l"), textTable(topology, "r")
	millrace.SemiJoinTablesOn(left, right, column, column).Write(out)
	millrace.AntiJoinTablesOn(left, right, column, column).Write(without)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		for _, step := range [][4]string{
			{"l", "a=x@1 b=-@2", "", "a=x@1 b=-@2"},
			{"r", "p=x@3 n=-@3", "a=x@3", "a=∅@3"},
			{"r", "q=x@4 q=x2@5 p=∅@6", "", ""},
			{"r", "q=y@7", "a=∅@7", "a=x@7"},
			{"l", "a=y@8", "a=y@8", "a=∅@8"},
		} {
			d.send(step[0], step[1])
			d.expect(t, step[2])
			expect(t, d, without, step[3])
		}
	})
}

func TestJoinOnIsBackfilled(t *testing.T) {
	type pair = millrace.Pair[string, string, string]
	pairs := millrace.Topic[pair, string]{Name: "pairs"}
	build := func(joins bool) *millrace.Topology {
		topology := millrace.NewTopology()
		if left, right := textTable(topology, "l"), textTable(topology, "r"); joins {
			millrace.JoinTablesOn(left, right, groupOf, groupOf, plus).Write(pairs)
			millrace.AntiJoinTablesOn(left, right, groupOf, groupOf).Write(out)
		}
		return topology
	}
	d := &driver{Driver: millracetest.New(t, build(false), millracetest.Config{Partitions: 2})}
	d.send("l", "a=x1@1 b=y1@2")
	d.send("r", "p=x2@3")
	d.Upgrade(build(true))
	d.send("r", "p=y2@4")
	expectText(t, d, pairs, "{x a p}=x1+x2@3 {x a p}=∅@4 {y b p}=y1+y2@4")
	expectText(t, d, out, "b=y1@2 b=∅@4 a=x1@4")
}

// One batch changes more results than the join makes at once, and deletes both rows of some.
func TestJoinOnFinishesWhatItHasPutOff(t *testing.T) {
	const rows = 100
	type number = millrace.Optional[int64]
	results := map[millrace.Pair[bool, number, number]]bool{}
	r := newRig(t, func(t *millrace.Topology) {
		side := func(name string) millrace.Table[int64, int64] {
			// A row's value is its time. All the rows come and go once, and then a tenth return.
			return millrace.ReadTable(t, numberTopic(name), millrace.Store[int64, int64]{Name: name}).Filter(func(k, v int64) bool {
				return v/rows%2 == 0 && (v < 4*rows || k%10 == 0) && (name == "l" || v < 6*rows)
			})
		}
		all := func(_, _ int64) bool { return true }
		joined := millrace.OuterJoinTablesOn(side("l"), side("r"), all, all, func(bool, number, number) bool { return true })
		millrace.Changes(joined).Peek(func(k millrace.Pair[bool, number, number], c millrace.Change[bool]) {
			if results[k] != c.Old.Present {
				panic(fmt.Sprint("the change of ", k, " has the wrong old row"))
			}
			if results[k] = true; !c.New.Present {
				delete(results, k)
			}
		})
	})
	for _, want := range []int{10 * 10, 0, 10} {
		if r.send(1, rows); len(results) != want {
			t.Fatalf("there are %d results at %d, want %d", len(results), r.now, want)
		}
	}
}

func TestJoinOnGoesOnAfterYieldsAndRestarts(t *testing.T) {
	t.Parallel()
	const rows = 70
	topology := millrace.NewTopology()
	joined := millrace.JoinTablesOn(textTable(topology, "l"), textTable(topology, "r"), groupOf, groupOf, plus)
	millrace.Rekey(joined.Updates(), func(k millrace.Pair[string, string, string], _ string) string { return k.Left + k.Right }).Write(out)

	r := &pacedRun{pace: &task.Pace{MaxBatch: rows}, restarts: rand.New(rand.NewPCG(1, 2))}
	feeds, readers := r.start(t, topology)
	for side, feed := range feeds {
		records := task.NewBuffer(feed.Shape)
		for i := range rows {
			r.add(&records, fmt.Sprint(side, ":", i), "x", 1)
		}
		r.must(readers[side].Run(0, func() { feed.Push(&records.Batch, 0, rows) }))
	}
	r.pace.Set(task.Due)
	r.settle(0)
	slices.Sort(r.output)
	if all := len(r.output); all != rows*rows || len(slices.Compact(r.output)) != all || r.yields < 5 {
		t.Errorf("there are %d results after %d yields, want each of %d once", all, r.yields, rows*rows)
	}
}
