//go:build bench

// Package ranked has the jobs that Flink SQL writes with ROW_NUMBER: deduplication and top-N.
package ranked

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
	"dedup":         deduplication(true),
	"dedup-by-time": deduplication(false),
	"top-10":        {Run: top, Model: topModel},
}

// An event's amount follows from its id, so that it does not matter which repeat is kept.
type event struct{ ID, Amount, Time int64 }

// eventTime passes a full hour after a million records. Ids are kept by the hour, so each
// is then looked for in two places, as in a job that has run for long.
func eventTime(n int64) int64 { return trial.Time(n) + 2_790_000 }

// deduplication keeps the first event of each id. By event time, that has a known time too.
func deduplication(byArrival bool) generated.Workload {
	hash := func(e *event) int64 {
		if byArrival {
			return trial.Hash(e.ID, e.Amount, 0, 0)
		}
		return trial.Hash(e.ID, e.Amount, e.Time, 0)
	}
	eventOf := func(job *trial.Job, n int64) event {
		id := job.Key(n)
		return event{id, id&0xff + 1, eventTime(n)}
	}
	run := func(ctx context.Context, job trial.Job) (trial.Result, error) {
		events := millrace.Topic[int64, event]{
			Name:      "events",
			Key:       func(e event) int64 { return e.ID },
			Time:      func(e event) time.Time { return time.UnixMilli(e.Time) },
			Watermark: millrace.MaxDelay(time.Second),
		}
		firsts := millrace.Topic[int64, event]{Name: "firsts"}

		t := millrace.NewTopology()
		unique, _ := millrace.Deduplicate(millrace.Read(t, events), millrace.Deduplication{For: time.Hour, ByArrival: byArrival})
		unique.Write(firsts)

		source := generated.Source[event]{Records: job.Records, Make: func(n int64, e *event) { *e = eventOf(&job, n) }}
		sink := &generated.Sink[event]{Hash: hash}
		return generated.Run(ctx, job, t, sink, local.From(events, source), local.To(firsts, sink))
	}
	model := func(job trial.Job) trial.Result {
		want, seen := trial.Result{Read: job.Records}, make([]bool, job.Keys)
		for n := range job.Records {
			if e := eventOf(&job, n); !seen[e.ID] {
				seen[e.ID] = true
				want.Add(hash(&e))
			}
		}
		return want
	}
	return generated.Workload{Run: run, Model: model}
}

// A bid's bidder follows from its price, so that it does not matter how ties are broken.
type bid struct{ Auction, Bidder, Price int64 }

const topSize = 10

func priceOf(n int64) int64 { return trial.Below(trial.Mix(n), 1_000_000_000) }

// top emits every change in the ranks of each auction's ten highest bids.
func top(ctx context.Context, job trial.Job) (trial.Result, error) {
	type (
		rank   = millrace.Ranked[int64]
		update = millrace.Record[rank, bid]
	)
	bids := millrace.Topic[int64, bid]{Name: "bids", Key: func(b bid) int64 { return b.Auction }}
	ranks := millrace.Topic[rank, bid]{Name: "ranks"}

	t := millrace.NewTopology()
	byPrice := millrace.Descending(func(b bid) int64 { return b.Price })
	millrace.Rank(millrace.Read(t, bids), topSize, byPrice, millrace.Store[rank, bid]{Name: "highest"}).Write(ranks)

	source := generated.Source[bid]{Records: job.Records, Make: func(n int64, b *bid) {
		price := priceOf(n)
		b.Auction, b.Bidder, b.Price = job.Key(n), price&0xffff, price
	}}
	sink := &generated.Sink[update]{
		Key: func(r *update) int64 { return r.Key.Key*topSize + int64(r.Key.Rank) },
		Hash: func(r *update) int64 {
			return trial.Hash(r.Key.Key, int64(r.Key.Rank), r.Value.Value.Bidder, r.Value.Value.Price)
		},
	}
	return generated.Run(ctx, job, t, sink, local.From(bids, source), local.ToRecords(ranks, sink))
}

func topModel(job trial.Job) trial.Result {
	want, prices := trial.Result{Read: job.Records}, make([][]int64, job.Keys)
	for n := range job.Records {
		prices[job.Key(n)] = append(prices[job.Key(n)], priceOf(n))
	}
	for auction, all := range prices {
		slices.Sort(all)
		for rank := 1; rank <= min(topSize, len(all)); rank++ {
			price := all[len(all)-rank]
			want.Add(trial.Hash(int64(auction), int64(rank), price&0xffff, price))
		}
	}
	return want
}
