//go:build bench

// Package brokered has the workloads that run on Kafka.
package brokered

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/kafka"
)

// Run runs a job until ctx ends.
func Run(ctx context.Context, job trial.Job) error {
	if job.Workload == "bare" {
		return bare(ctx, job)
	}
	t, err := topology(job)
	if err != nil {
		return err
	}
	cfg := kafka.Config{
		Brokers: strings.Split(job.Brokers, ","), Application: job.Application, StateDir: job.Dir,
		CommitEvery: trial.CommitEvery, MemoryBytes: job.MemoryBytes,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	if job.Disk {
		cfg.Backend = millrace.LSM
	}
	app, err := kafka.New(t, cfg)
	if err != nil {
		return err
	}
	return app.Run(ctx)
}

func topology(job trial.Job) (*millrace.Topology, error) {
	input, output := millrace.Topic[string, int64]{Name: job.Input}, millrace.Topic[string, int64]{Name: job.Application}
	t := millrace.NewTopology()
	switch job.Workload {
	case "count":
		millrace.Count(millrace.Read(t, input), millrace.Store[string, int64]{Name: "counts"}).Write(output)
	case "windowed-count":
		input.Watermark = millrace.MaxDelay(time.Second)
		countWindows(millrace.Read(t, input)).Write(output)
	case "rekey":
		prices := millrace.Map(byBidder(t, job), func(_ string, b trial.Bid) int64 { return b.Price })
		countWindows(prices).Write(output)
	case "rekey-whole":
		countWindows(byBidder(t, job)).Write(output)
	case "versioned-join":
		prices := millrace.ReadTable(t, millrace.Topic[string, int64]{Name: job.Table},
			millrace.VersionedStore[string, int64]{Name: "prices", History: time.Minute})
		millrace.JoinTable(millrace.Read(t, input), prices, func(_ string, quantity, price int64) int64 { return quantity * price }).Write(output)
	default:
		return nil, fmt.Errorf("there is no workload %q", job.Workload)
	}
	return t, nil
}

// byBidder reads bids in JSON, which are keyed by their auctions.
func byBidder(t *millrace.Topology, job trial.Job) millrace.Stream[string, trial.Bid] {
	bids := millrace.Read(t, millrace.Topic[string, trial.Bid]{Name: job.Input, Watermark: millrace.MaxDelay(time.Second)})
	return millrace.Rekey(bids, func(_ string, b trial.Bid) string { return trial.User(b.Bidder) })
}

func countWindows[V any](s millrace.Stream[string, V]) millrace.Stream[string, int64] {
	counts, _ := millrace.CountWindows(s, millrace.Tumbling{Size: 10 * time.Second},
		millrace.WindowStore[string, int64]{Name: "counts"}, millrace.EveryUpdate())
	return millrace.Rekey(counts.Updates(), func(w millrace.Windowed[string], _ int64) string {
		return w.Key + "@" + strconv.FormatInt(w.Start.UnixMilli(), 10)
	})
}
