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
		counts, _ := millrace.CountWindows(millrace.Read(t, input), millrace.Tumbling{Size: 10 * time.Second},
			millrace.WindowStore[string, int64]{Name: "counts"}, millrace.EveryUpdate())
		millrace.Rekey(counts.Updates(), func(w millrace.Windowed[string], _ int64) string {
			return w.Key + "@" + strconv.FormatInt(w.Start.UnixMilli(), 10)
		}).Write(output)
	case "versioned-join":
		prices := millrace.ReadTable(t, millrace.Topic[string, int64]{Name: job.Table},
			millrace.VersionedStore[string, int64]{Name: "prices", History: time.Minute})
		millrace.JoinTable(millrace.Read(t, input), prices, func(_ string, quantity, price int64) int64 { return quantity * price }).Write(output)
	default:
		return nil, fmt.Errorf("there is no workload %q", job.Workload)
	}
	return t, nil
}
