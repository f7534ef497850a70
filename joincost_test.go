package millrace_test

import (
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

type numberStream = millrace.Stream[int64, int64]

func numberTopic(name string) millrace.Topic[int64, int64] {
	return millrace.Topic[int64, int64]{Name: name, Watermark: millrace.InOrder()}
}

func readNumbers(t *millrace.Topology, name string) numberStream {
	return millrace.Read(t, numberTopic(name))
}

func addNumbers(_, a, b int64) int64 { return a + b }

func numberTableJoin(option millrace.JoinOption) func(*millrace.Topology) {
	return func(t *millrace.Topology) {
		table := millrace.ReadTable(t, numberTopic("r"), millrace.VersionedStore[int64, int64]{Name: "r", History: time.Second})
		millrace.JoinTable(readNumbers(t, "l"), table, addNumbers, option)
	}
}

func numberFolds(t *millrace.Topology) (*millrace.Folding[int64, int64, int64], *millrace.Folding[int64, float64, int64]) {
	halves := millrace.Map(readNumbers(t, "r"), func(_, v int64) float64 { return float64(v) / 2 })
	return millrace.Fold(readNumbers(t, "l"), addNumbers), millrace.Fold(halves, func(_, sum int64, v float64) int64 { return sum + int64(v) })
}

// joinLoads are topologies of the topics l and r.
var joinLoads = map[string]func(*millrace.Topology){
	"inner": func(t *millrace.Topology) {
		millrace.JoinStreams(readNumbers(t, "l"), readNumbers(t, "r"), millrace.Within{After: time.Second}, addNumbers)
	},
	"outer": func(t *millrace.Topology) {
		millrace.OuterJoinStreams(readNumbers(t, "l"), readNumbers(t, "r"), millrace.Within{After: time.Second},
			func(_ int64, l, r millrace.Optional[int64]) int64 { return l.Value + r.Value })
	},
	"grace":   numberTableJoin(millrace.Grace(time.Second)),
	"waiting": numberTableJoin(millrace.Waiting()),
	"global": func(t *millrace.Topology) {
		table := millrace.ReadGlobalTable(t, numberTopic("r"), millrace.Store[int64, int64]{Name: "r"})
		millrace.JoinGlobal(readNumbers(t, "l"), table, func(k, _ int64) int64 { return k + 1 }, addNumbers)
	},
	"cogroup": func(t *millrace.Topology) {
		l, r := numberFolds(t)
		millrace.Cogroup(millrace.Folds(l, r), millrace.Store[int64, int64]{Name: "sums"})
	},
	"cogroup-windows": func(t *millrace.Topology) {
		l, r := numberFolds(t)
		millrace.CogroupWindows(millrace.Folds(l, r), millrace.Tumbling{Size: 10 * time.Second}, millrace.WindowStore[int64, int64]{Name: "sums"})
	},
	"suppress": func(t *millrace.Topology) {
		millrace.Suppress(millrace.ToTable(readNumbers(t, "l").Merge(readNumbers(t, "r")), millrace.Store[int64, int64]{Name: "rows"}), millrace.Suppression{For: time.Second})
	},
}

// A joinRig runs one of joinLoads in batches, as a runtime does and the test
// driver does not, with a task for each stage.
type joinRig struct {
	tb      testing.TB
	job     *job.Job
	plan    *graph.Plan
	transit []func()
	free    map[int][]*task.Parcel
	now     int64
	batch   [joinBatch / 2]task.Record[int64, int64]

	feeds   []*task.Feed[int64, int64]
	readers []*job.Task
}

func newJoinRig(tb testing.TB, load string) *joinRig {
	tb.Helper()
	return newRig(tb, joinLoads[load])
}

func newRig(tb testing.TB, build func(*millrace.Topology)) *joinRig {
	tb.Helper()
	topology, r := millrace.NewTopology(), &joinRig{tb: tb, free: map[int][]*task.Parcel{}}
	build(topology)
	var err error
	r.plan, err = graph.Of(topology).Plan()
	r.check(err)
	r.job, err = job.Open(tb.Context(), job.Config{
		Plan: r.plan, Partitions: 1, Inputs: map[string][]task.Origin{"l": {{Topic: "l"}}, "r": {{Topic: "r"}}},
		Backend: job.Memory, Logger: slog.Default(), Log: checkpoint.Open(checkpoint.InMemory()), From: new(checkpoint.Manifest),
		Connect: func(*job.Task) (task.Transport, func()) { return r, func() {} },
	})
	r.check(err)
	tb.Cleanup(func() { r.check(r.job.Close()) })
	for _, t := range r.job.Tasks() {
		for _, origin := range t.Reads {
			r.feeds, r.readers = append(r.feeds, task.NewFeed[int64, int64](t.Task, origin.Topic, "", nil)), append(r.readers, t)
		}
	}
	return r
}

func (r *joinRig) check(err error) {
	if err != nil {
		r.tb.Fatal(err)
	}
}

func (r *joinRig) Acquire(link, _ int) *task.Parcel {
	if n := len(r.free[link]); n > 0 {
		p := r.free[link][n-1]
		r.free[link] = r.free[link][:n-1]
		return p
	}
	return new(task.Parcel)
}

func (r *joinRig) Send(link, _ int, p *task.Parcel) {
	to := r.job.Stages[r.plan.Links[link].To.ID][0]
	r.transit = append(r.transit, func() {
		r.run(to, func() { to.Receive(p) })
		r.free[link] = append(r.free[link], p)
	})
}

func (r *joinRig) run(t *job.Task, work func()) {
	r.check(t.Run(1<<50, work))
	r.check(t.Flush())
}

const joinBatch = 1000 // records, half of them to each topic

// send sends batches in which each topic has a record each millisecond, with
// keys that come round again after so many.
func (r *joinRig) send(batches int, keys int64) {
	for range batches {
		for i, feed := range r.feeds {
			for j := range r.batch {
				time := r.now + int64(j)
				r.batch[j] = task.Record[int64, int64]{Key: time % keys, Value: time, Meta: task.Meta{Time: time}}
			}
			r.run(r.readers[i], func() { feed.Push(r.batch[:]) })
		}
		for i := 0; i < len(r.transit); i++ { //nolint:intrange // a delivery can add more
			r.transit[i]()
		}
		r.transit, r.now = r.transit[:0], r.now+joinBatch/2
	}
}

func (r *joinRig) rows() (rows int) {
	for _, t := range r.job.Tasks() {
		rows += t.State.Rows()
	}
	return rows
}

// expectBounded checks that ten times the input leaves no more rows.
func (r *joinRig) expectBounded(load string, keys int64) {
	r.tb.Helper()
	r.send(10, keys)
	first := r.rows()
	r.send(100, keys)
	if last := r.rows(); first == 0 || last > first {
		r.tb.Errorf("%s with %d keys had %d rows, and then %d", load, keys, first, last)
	}
}

func TestJoinStateIsNoLargerAfterTenTimesTheInput(t *testing.T) {
	const neverAgain = 1 << 40
	for load, keyCounts := range map[string][]int64{
		"inner": {250, neverAgain}, "outer": {250, neverAgain}, "cogroup-windows": {250, neverAgain},
		"grace": {250}, "waiting": {250}, "global": {250}, "cogroup": {250}, "suppress": {250},
	} {
		for _, keys := range keyCounts {
			newJoinRig(t, load).expectBounded(load, keys)
		}
	}
}

func TestCogroupsAndGlobalJoinsAllocateNothingForARecord(t *testing.T) {
	for _, load := range []string{"cogroup", "cogroup-windows", "global"} {
		r := newJoinRig(t, load)
		r.send(2, 250)
		if allocations := testing.AllocsPerRun(10, func() { r.send(1, 250) }); allocations > joinBatch/50 {
			t.Errorf("%s makes %v allocations for %d records", load, allocations, joinBatch)
		}
	}
}

// BenchmarkJoins has keys that recur twice a second. An op is joinBatch records.
func BenchmarkJoins(b *testing.B) {
	for _, load := range slices.Sorted(maps.Keys(joinLoads)) {
		b.Run(load, func(b *testing.B) {
			r := newJoinRig(b, load)
			b.ReportAllocs()
			for b.Loop() {
				r.send(1, 500)
			}
			b.ReportMetric(float64(b.N*joinBatch)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
