//go:build bench

package keyed

import (
	"context"
	"path/filepath"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/generated"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

// files counts each auction's bids in windows of ten seconds, from JSON Lines.
func files(ctx context.Context, job trial.Job) (trial.Result, error) {
	bids := millrace.Topic[int64, trial.Bid]{
		Name:      "bids",
		Key:       func(b trial.Bid) int64 { return b.Auction },
		Time:      func(b trial.Bid) time.Time { return time.UnixMilli(b.Time) },
		Watermark: millrace.MaxDelay(time.Second),
	}
	counts := millrace.Topic[millrace.Windowed[int64], int64]{Name: "counts"}

	t := millrace.NewTopology()
	results, _ := millrace.CountWindows(millrace.Read(t, bids), millrace.Tumbling{Size: 10 * time.Second},
		millrace.WindowStore[int64, int64]{Name: "bids-by-auction"})
	results.Write(counts)

	sink := &generated.Sink[millrace.Record[millrace.Windowed[int64], int64]]{
		Hash: func(r *millrace.Record[millrace.Windowed[int64], int64]) int64 {
			return trial.Hash(r.Key.Key, r.Value.Value, r.Key.Start.UnixMilli(), r.Key.End.UnixMilli())
		},
	}
	return generated.Run(ctx, job, t, sink,
		local.From(bids, file.JSONLines[trial.Bid](filepath.Join(job.Files, "*.jsonl"))), local.ToRecords(counts, sink))
}

func filesModel(job trial.Job) trial.Result {
	want, counts := trial.Result{Read: job.Records}, make([]int64, job.Keys)
	for first := int64(0); first < job.Records; first += trial.WindowRecords {
		clear(counts)
		for n := first; n < min(first+trial.WindowRecords, job.Records); n++ {
			auction, _ := job.Bidding(n)
			counts[auction]++
		}
		for auction, count := range counts {
			if count > 0 {
				want.Add(trial.Hash(int64(auction), count, trial.Time(first), trial.Time(first+trial.WindowRecords)))
			}
		}
	}
	return want
}
