//go:build bench

// Package large has the joins and the sessions whose state outgrows the budget.
// Each record is a millisecond after the last, so that no order is in doubt, and
// a job's Keys sets how long state is kept as well as how many keys it has.
package large

import (
	"context"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/generated"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/local"
)

// Workloads are the package's, by name.
var Workloads = map[string]generated.Workload{
	"versioned-join": {Run: versionedJoin, Model: versionedJoinModel},
	"stream-join":    {Run: streamJoin, Model: streamJoinModel},
	"sessions":       {Run: sessions, Model: sessionsModel},
}

// An event has a text of 250 bytes if it is to be kept, and otherwise none.
type event struct {
	Key, Time int64
	Text      string
}

func text(n int64) string { return trial.Noise(trial.Mix(n), 250) }

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func topic(name string) millrace.Topic[int64, event] {
	return millrace.Topic[int64, event]{
		Name:      name,
		Key:       func(e event) int64 { return e.Key },
		Time:      func(e event) time.Time { return time.UnixMilli(e.Time) },
		Watermark: millrace.MaxDelay(time.Second),
	}
}

// A match is a probe, and the text that it found.
type match struct {
	Key, Time int64
	Text      string
}

func matched(key int64, probe event, found string) match { return match{key, probe.Time, found} }

func hashMatch(m *match) int64 { return trial.Hash(m.Key, m.Time, trial.Text(m.Text), 0) }

// join runs a join of two inputs that alternate: the ith row, and then the ith probe.
func join(ctx context.Context, job trial.Job, rowKey, probeKey func(i int64) int64,
	build func(rows millrace.Stream[int64, string], probes millrace.Stream[int64, event]) millrace.Stream[int64, match],
) (trial.Result, error) {
	rows, probes, matches := topic("rows"), topic("probes"), millrace.Topic[int64, match]{Name: "matches"}
	t := millrace.NewTopology()
	texts := millrace.Map(millrace.Read(t, rows), func(_ int64, e event) string { return e.Text })
	build(texts, millrace.Read(t, probes)).Write(matches)

	sink := &generated.Sink[match]{Hash: hashMatch}
	return generated.Run(ctx, job, t, sink, local.To(matches, sink),
		local.From(rows, generated.Source[event]{Records: job.Records / 2, Make: func(i int64, e *event) {
			*e = event{rowKey(i), trial.Epoch + 2*i, text(i)}
		}}),
		local.From(probes, generated.Source[event]{Records: job.Records / 2, Make: func(i int64, e *event) {
			*e = event{Key: probeKey(i), Time: trial.Epoch + 2*i + 1}
		}}))
}

// anyKey chooses uniformly, and independently of [trial.Job.Key].
func anyKey(job trial.Job, i int64) int64 { return trial.Below(trial.Mix(2*trial.Seed+i), job.Keys) }

// versionedJoin looks up random keys of a table as of each probe's time. The
// history is as long as Keys updates take, so a key has two versions on average.
func versionedJoin(ctx context.Context, job trial.Job) (trial.Result, error) {
	return join(ctx, job, job.Key, func(i int64) int64 { return anyKey(job, i) },
		func(rows millrace.Stream[int64, string], probes millrace.Stream[int64, event]) millrace.Stream[int64, match] {
			versions := millrace.ToTable(rows, millrace.VersionedStore[int64, string]{Name: "versions", History: millis(2 * job.Keys)})
			return millrace.JoinTable(probes, versions, matched, millrace.Waiting())
		})
}

func versionedJoinModel(job trial.Job) trial.Result {
	want, latest := trial.Result{Read: job.Records / 2 * 2}, make([]string, job.Keys)
	for i := range job.Records / 2 {
		latest[job.Key(i)] = text(i)
		if key := anyKey(job, i); latest[key] != "" {
			want.Add(hashMatch(&match{key, trial.Epoch + 2*i + 1, latest[key]}))
		}
	}
	return want
}

// streamJoin gives each row a key of its own, out of order. A probe is for any of
// the last Keys rows, which is as far back as the interval reaches.
func streamJoin(ctx context.Context, job trial.Job) (trial.Result, error) {
	return join(ctx, job, trial.Mix, func(i int64) int64 { return trial.Mix(i - anyKey(job, i)) },
		func(rows millrace.Stream[int64, string], probes millrace.Stream[int64, event]) millrace.Stream[int64, match] {
			matches, _, _ := millrace.JoinStreams(rows, probes, millrace.Within{After: millis(2 * job.Keys)},
				func(key int64, row string, probe event) match { return matched(key, probe, row) })
			return matches
		})
}

func streamJoinModel(job trial.Job) trial.Result {
	want := trial.Result{Read: job.Records / 2 * 2}
	for i := range job.Records / 2 {
		if row := i - anyKey(job, i); row >= 0 {
			want.Add(hashMatch(&match{trial.Mix(row), trial.Epoch + 2*i + 1, text(row)}))
		}
	}
	return want
}

// A visit is a session's number of events, and the time and text of its first.
type visit struct {
	Events, Start int64
	Landing       string
}

func merge(_ int64, a, b visit) visit {
	if a.Events == 0 || b.Events > 0 && b.Start < a.Start {
		a.Start, a.Landing = b.Start, b.Landing
	}
	a.Events += b.Events
	return a
}

func hashVisit(key int64, v visit) int64 {
	return trial.Hash(key, v.Events, v.Start, trial.Text(v.Landing))
}

// sessions has uniform keys and a gap of Keys records, so that 63% of the keys
// have an open session, and a session has 2.7 events on average.
func sessions(ctx context.Context, job trial.Job) (trial.Result, error) {
	events, visits := topic("events"), millrace.Topic[millrace.Windowed[int64], visit]{Name: "visits"}
	t := millrace.NewTopology()
	results, _ := millrace.AggregateWindows(millrace.Read(t, events), millrace.Sessions{Gap: millis(job.Keys)},
		millrace.WindowStore[int64, visit]{Name: "sessions", Merge: merge},
		func(key int64, v visit, e event) visit { return merge(key, v, visit{1, e.Time, e.Text}) })
	results.Write(visits)

	sink := &generated.Sink[millrace.Record[millrace.Windowed[int64], visit]]{
		Hash: func(r *millrace.Record[millrace.Windowed[int64], visit]) int64 {
			return hashVisit(r.Key.Key, r.Value.Value)
		},
	}
	return generated.Run(ctx, job, t, sink, local.ToRecords(visits, sink),
		local.From(events, generated.Source[event]{Records: job.Records, Make: func(n int64, e *event) {
			*e = event{anyKey(job, n), trial.Epoch + n, text(n)}
		}}))
}

func sessionsModel(job trial.Job) trial.Result {
	want, open, last := trial.Result{Read: job.Records}, make([]visit, job.Keys), make([]int64, job.Keys)
	end := func(key int64) {
		if open[key].Events > 0 {
			want.Add(hashVisit(key, open[key]))
		}
	}
	for n := range job.Records {
		key := anyKey(job, n)
		if open[key].Events == 0 || n-last[key] > job.Keys {
			end(key)
			open[key] = visit{Start: trial.Epoch + n, Landing: text(n)}
		}
		open[key].Events++
		last[key] = n
	}
	for key := range job.Keys {
		end(key)
	}
	return want
}
