//go:build bench

// Package keyed has the running sums and the tumbling counts.
package keyed

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/generated"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/local"
)

// A payment's amount follows from its key, so that a key's running sums are the
// same in any order of arrival, and all of them can be checked.
type payment[K comparable] struct {
	Account K
	Amount  int64
}

// Workloads are the package's, by name.
var Workloads = map[string]generated.Workload{
	"sum":      {Run: narrowSum, Model: sumModel(func(key int64) int64 { return key })},
	"wide-sum": {Run: wideSum, Model: sumModel(func(key int64) int64 { return trial.Text(wide(key)) })},
	"tumbling": {Run: tumbling, Model: tumblingModel},
	"files":    {Run: files, Model: filesModel},
}

// narrowSum emits the running sum of each int64 key.
func narrowSum(ctx context.Context, job trial.Job) (trial.Result, error) {
	return sum(ctx, job,
		func(n int64, p *payment[int64]) {
			key := job.Key(n)
			p.Account, p.Amount = key, key&0xff+1
		},
		func(r *millrace.Record[int64, int64]) int64 { return trial.Hash(r.Key, r.Value.Value, 0, 0) })
}

// wide spells a key in 64 hexadecimal digits.
func wide(key int64) string {
	var bits [32]byte
	for i := range int64(4) {
		binary.BigEndian.PutUint64(bits[8*i:], uint64(trial.Mix(4*key+i+1)))
	}
	var digits [64]byte
	hex.Encode(digits[:], bits[:])
	return string(digits[:])
}

// wideSum has wide keys, which make large state quickly.
func wideSum(ctx context.Context, job trial.Job) (trial.Result, error) {
	return sum(ctx, job,
		func(n int64, p *payment[string]) {
			key := job.Key(n)
			p.Account, p.Amount = wide(key), key&0xff+1
		},
		func(r *millrace.Record[string, int64]) int64 {
			return trial.Hash(trial.Text(r.Key), r.Value.Value, 0, 0)
		})
}

func sum[K comparable](ctx context.Context, job trial.Job, generate func(int64, *payment[K]), hash func(*millrace.Record[K, int64]) int64) (trial.Result, error) {
	payments := millrace.Topic[K, payment[K]]{Name: "payments", Key: func(p payment[K]) K { return p.Account }}
	totals := millrace.Topic[K, int64]{Name: "totals"}

	t := millrace.NewTopology()
	millrace.Aggregate(millrace.Read(t, payments), millrace.Store[K, int64]{Name: "sums"},
		func(_ K, sum int64, p payment[K]) int64 { return sum + p.Amount }).Write(totals)

	sink := &generated.Sink[millrace.Record[K, int64]]{Hash: hash}
	return generated.Run(ctx, job, t, sink,
		local.From(payments, generated.Source[payment[K]]{Records: job.Records, Make: generate}), local.ToRecords(totals, sink))
}

// sumModel is given what stands for a key in a row's hash.
func sumModel(hashed func(key int64) int64) func(trial.Job) trial.Result {
	return func(job trial.Job) trial.Result {
		payments := make([]int64, job.Keys)
		for n := range job.Records {
			payments[job.Key(n)]++
		}
		want := trial.Result{Read: job.Records}
		for key := range job.Keys {
			name, amount := hashed(key), key&0xff+1
			for n := range payments[key] {
				want.Add(trial.Hash(name, (n+1)*amount, 0, 0))
			}
		}
		return want
	}
}

type view struct {
	User        string
	Bytes, Time int64
}

type usage struct{ Views, Bytes int64 }

// tumbling counts each user's views and bytes in windows of ten seconds.
func tumbling(ctx context.Context, job trial.Job) (trial.Result, error) {
	views := millrace.Topic[string, view]{
		Name:      "views",
		Key:       func(v view) string { return v.User },
		Time:      func(v view) time.Time { return time.UnixMilli(v.Time) },
		Watermark: millrace.MaxDelay(time.Second),
	}
	usages := millrace.Topic[millrace.Windowed[string], usage]{Name: "usages"}
	store := millrace.WindowStore[string, usage]{
		Name:  "usage",
		Merge: func(_ string, a, b usage) usage { return usage{a.Views + b.Views, a.Bytes + b.Bytes} },
	}

	t := millrace.NewTopology()
	results, _ := millrace.AggregateWindows(millrace.Read(t, views), millrace.Tumbling{Size: 10 * time.Second}, store,
		func(_ string, u usage, v view) usage { return usage{u.Views + 1, u.Bytes + v.Bytes} })
	results.Write(usages)

	users := make([]string, job.Keys)
	for i := range users {
		users[i] = trial.User(int64(i))
	}
	source := generated.Source[view]{Records: job.Records, Make: func(n int64, v *view) {
		v.User, v.Bytes, v.Time = users[job.Key(n)], n&0xfff, trial.Time(n)
	}}
	sink := &generated.Sink[millrace.Record[millrace.Windowed[string], usage]]{
		Hash: func(r *millrace.Record[millrace.Windowed[string], usage]) int64 {
			return trial.Hash(trial.Text(r.Key.Key), r.Key.End.UnixMilli(), r.Value.Value.Views, r.Value.Value.Bytes)
		},
	}
	return generated.Run(ctx, job, t, sink, local.From(views, source), local.ToRecords(usages, sink))
}

func tumblingModel(job trial.Job) trial.Result {
	want, usages := trial.Result{Read: job.Records}, make([]usage, job.Keys)
	for first := int64(0); first < job.Records; first += trial.WindowRecords {
		clear(usages)
		for n := first; n < min(first+trial.WindowRecords, job.Records); n++ {
			u := &usages[job.Key(n)]
			u.Views, u.Bytes = u.Views+1, u.Bytes+n&0xfff
		}
		for key, u := range usages {
			if u.Views > 0 {
				want.Add(trial.Hash(trial.Text(trial.User(int64(key))), trial.Time(first+trial.WindowRecords), u.Views, u.Bytes))
			}
		}
	}
	return want
}
