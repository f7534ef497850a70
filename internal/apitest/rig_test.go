// Package apitest_test tests the root package through its public API. The examples
// stay beside that package, where its documentation shows them.
package apitest_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

type numberStream = millrace.Stream[int64, int64]

func numberTopic(name string) millrace.Topic[int64, int64] {
	return millrace.Topic[int64, int64]{Name: name, Watermark: millrace.InOrder()}
}

func readNumbers(t *millrace.Topology, name string) numberStream {
	return millrace.Read(t, numberTopic(name))
}

func addNumbers(_, a, b int64) int64 { return a + b }

// A load builds a topology of the topics l and r.
type load = func(*millrace.Topology)

// A rig runs a load in batches, as a runtime does and the test
// driver does not, with a task for each stage.
type rig struct {
	tb      testing.TB
	job     *job.Job
	plan    *graph.Plan
	transit []func()
	free    map[int][]*task.Packet
	now     int64
	batch   task.Buffer

	feeds   []*task.SourcePartition
	readers []*job.Task
}

func newRig(tb testing.TB, build load) *rig {
	tb.Helper()
	return newRigWith(tb, job.Settings{}, build)
}

func newRigWith(tb testing.TB, settings job.Settings, build load) *rig {
	tb.Helper()
	settings.Partitions, settings.NoCache, settings.NoAlignment = 1, true, true
	topology, r := millrace.NewTopology(), &rig{tb: tb, free: map[int][]*task.Packet{}}
	build(topology)
	var err error
	r.plan, err = graph.Of(topology).Plan()
	r.check(err)
	r.job, err = job.Open(tb.Context(), job.Config{
		Settings: settings,
		Plan:     r.plan, Inputs: map[string][]task.Origin{"l": {{Topic: "l"}}, "r": {{Topic: "r"}}},
		Log: checkpoint.Open(checkpoint.InMemory()), From: new(checkpoint.Manifest),
		Connect: func(*job.Task) (task.Transport, func()) { return r, func() {} },
	})
	r.check(err)
	tb.Cleanup(func() { r.check(r.job.Close()) })
	for _, t := range r.job.Tasks() {
		for _, origin := range t.Reads {
			r.feeds, r.readers = append(r.feeds, task.NewSourcePartition(t.Task, origin.Topic, "", nil)), append(r.readers, t)
		}
	}
	r.batch = task.NewBuffer(task.Shape{Key: types.Int64Key, Value: types.Int64})
	r.batch.Extend(rigBatch / 2)
	return r
}

func (r *rig) check(err error) {
	if err != nil {
		r.tb.Fatal(err)
	}
}

func (r *rig) Acquire(link, _ int) *task.Packet {
	if n := len(r.free[link]); n > 0 {
		p := r.free[link][n-1]
		r.free[link] = r.free[link][:n-1]
		return p
	}
	return new(task.Packet)
}

func (r *rig) Send(link, _ int, p *task.Packet) {
	to := r.job.Stages[r.plan.Links[link].To.ID][0]
	r.transit = append(r.transit, func() {
		r.run(to, func() { to.Receive(p) })
		r.free[link] = append(r.free[link], p)
	})
}

func (r *rig) run(t *job.Task, work func()) {
	r.check(t.Run(1<<50, work))
	r.check(t.Flush())
}

const rigBatch = 1000 // records, half of them to each topic

// send sends batches in which each topic has a record each millisecond, with
// keys that come round again after so many.
func (r *rig) send(batches int, keys int64) {
	for range batches {
		for i, feed := range r.feeds {
			for j := range int32(r.batch.Len()) {
				time := r.now + int64(j)
				k, v, m := r.batch.Record(j)
				*(*int64)(k), *(*int64)(v), *m = time%keys, time, task.Meta{Time: time}
			}
			r.run(r.readers[i], func() { feed.Push(&r.batch.Batch, 0, r.batch.Len()) })
		}
		for i := 0; i < len(r.transit); i++ { //nolint:intrange // a delivery can add more
			r.transit[i]()
		}
		r.transit, r.now = r.transit[:0], r.now+rigBatch/2
	}
}

func (r *rig) rows() (rows int) {
	for _, t := range r.job.Tasks() {
		rows += t.State.Rows()
	}
	return rows
}

// neverAgain is so many keys that none comes round again.
const neverAgain = 1 << 40

// expectBounded checks that a load keeps some rows, and no more after ten times
// the input.
func expectBounded(t *testing.T, name string, build load, keys int64) {
	t.Helper()
	r := newRig(t, build)
	r.send(10, keys)
	first := r.rows()
	r.send(100, keys)
	// Batches of two are all full, and so gone, after each send.
	if last := r.rows(); last > first || first == 0 && name != "batches" {
		t.Errorf("%s with %d keys had %d rows, and then %d", name, keys, first, last)
	}
}

// expectFewAllocations checks that a batch makes at most so many, once warm.
func expectFewAllocations(t *testing.T, name string, build load, keys int64, most float64) {
	t.Helper()
	r := newRig(t, build)
	r.send(8, keys)
	if allocations := testing.AllocsPerRun(10, func() { r.send(1, keys) }); allocations > most {
		t.Errorf("%s makes %v allocations for %d records", name, allocations, rigBatch)
	}
}

// benchmarkLoads measures each load. An op is rigBatch records.
func benchmarkLoads(b *testing.B, loads map[string]load, keys int64) {
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		b.Run(name, func(b *testing.B) { benchmarkLoad(b, loads[name], keys) })
	}
}

func benchmarkLoad(b *testing.B, build load, keys int64) {
	r := newRig(b, build)
	b.ReportAllocs()
	for b.Loop() {
		r.send(1, keys)
	}
	b.ReportMetric(float64(b.N*rigBatch)/b.Elapsed().Seconds(), "records/s")
}
