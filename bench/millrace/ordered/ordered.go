//go:build bench

// Package ordered has the workloads that take each key's records in time order.
package ordered

import (
	"context"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/generated"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/local"
)

// Workloads are the package's, by name.
var Workloads = map[string]generated.Workload{
	"over":    {Run: runningSum, Model: runningSumModel},
	"pattern": {Run: pattern, Model: patternModel},
}

// An event's ID is its place in time order.
type event struct{ Key, ID, Amount, Time int64 }

// eventOf gives the events of a millisecond different keys, since Flink would leave
// the order of one key's to chance.
func eventOf(job *trial.Job, id int64) event {
	key := (trial.Below(trial.Mix(trial.Seed-id/100), job.Keys) + id%100*7919) % job.Keys
	return event{key, id, trial.Below(trial.Mix(trial.Seed+id), 1000), trial.Time(id)}
}

// arriving returns the ID of the nth record. Each 8,192, which is 82 ms, are shuffled.
func arriving(job *trial.Job, n int64) int64 {
	const mask = 8191
	if n|mask >= job.Records {
		return n
	}
	return n&^mask | n*2731&mask
}

// A row has three numbers besides its key.
type row struct{ A, B, C int64 }

func run(ctx context.Context, job trial.Job, build func(millrace.Stream[int64, event]) millrace.Stream[int64, row]) (trial.Result, error) {
	events := millrace.Topic[int64, event]{
		Name:      "events",
		Key:       func(e event) int64 { return e.Key },
		Time:      func(e event) time.Time { return time.UnixMilli(e.Time) },
		Watermark: millrace.MaxDelay(time.Second),
	}
	rows := millrace.Topic[int64, row]{Name: "rows"}
	t := millrace.NewTopology()
	build(millrace.Read(t, events)).Write(rows)

	source := generated.Source[event]{Records: job.Records, Make: func(n int64, e *event) { *e = eventOf(&job, arriving(&job, n)) }}
	sink := &generated.Sink[millrace.Record[int64, row]]{Hash: func(r *millrace.Record[int64, row]) int64 {
		return trial.Hash(r.Key, r.Value.Value.A, r.Value.Value.B, r.Value.Value.C)
	}}
	return generated.Run(ctx, job, t, sink, local.From(events, source), local.ToRecords(rows, sink))
}

// runningSum gives each event the sum of its key's amounts so far.
func runningSum(ctx context.Context, job trial.Job) (trial.Result, error) {
	return run(ctx, job, func(events millrace.Stream[int64, event]) millrace.Stream[int64, row] {
		sums, _ := millrace.SummarizeOver(events, millrace.Frame{}, millrace.Store[int64, int64]{Name: "sums"},
			millrace.Sum(func(e event) int64 { return e.Amount }), func(_ int64, e event, sum int64) row { return row{e.ID, sum, 0} })
		return sums
	})
}

func runningSumModel(job trial.Job) trial.Result {
	want, sums := trial.Result{Read: job.Records}, make([]int64, job.Keys)
	for id := range job.Records {
		e := eventOf(&job, id)
		sums[e.Key] += e.Amount
		want.Add(trial.Hash(e.Key, id, sums[e.Key], 0))
	}
	return want
}

// kind is the step that takes an event. The fourth kind has none.
func (e event) kind() int { return int(e.Amount % 4) }

// pattern finds an event of each of three kinds, with any between, within a second.
func pattern(ctx context.Context, job trial.Job) (trial.Result, error) {
	steps := []millrace.Step[event]{
		{Name: "a", Where: func(e event) bool { return e.kind() == 0 }},
		{Name: "b", Where: func(e event) bool { return e.kind() == 1 }},
		{Name: "c", Where: func(e event) bool { return e.kind() == 2 }},
	}
	return run(ctx, job, func(events millrace.Stream[int64, event]) millrace.Stream[int64, row] {
		matches, _, _ := millrace.MatchPattern(events, millrace.Pattern[event]{Steps: steps, Within: time.Second}, func(_ int64, m millrace.Match[event]) row {
			return row{m.First("a").Value.ID, m.First("b").Value.ID, m.First("c").Value.ID}
		})
		return matches
	})
}

func patternModel(job trial.Job) trial.Result {
	type partial struct {
		ids   [3]int64
		taken int
	}
	want, partials := trial.Result{Read: job.Records}, make([][]partial, job.Keys)
	for id := range job.Records {
		e := eventOf(&job, id)
		open := slices.DeleteFunc(partials[e.Key], func(p partial) bool { return p.taken == 3 || e.Time-trial.Time(p.ids[0]) >= 1000 })
		if e.kind() == 0 {
			open = append(open, partial{})
		}
		for i := range open {
			if p := &open[i]; p.taken == e.kind() {
				if p.ids[p.taken], p.taken = id, p.taken+1; p.taken == 3 {
					want.Add(trial.Hash(e.Key, p.ids[0], p.ids[1], p.ids[2]))
				}
			}
		}
		partials[e.Key] = open
	}
	return want
}
