package generated

import (
	"context"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/local"
)

// Run runs a topology to its end, last checkpoint included. The record cache is
// off, since Flink emits every update. The Result has no CPUSeconds.
func Run[T any](ctx context.Context, job trial.Job, t *millrace.Topology, sink *Sink[T], bindings ...local.Binding) (trial.Result, error) {
	cfg := local.Config{
		StateDir: job.Dir, Partitions: job.Tasks, MemoryBytes: job.MemoryBytes,
		CheckpointEvery: trial.CheckpointEvery, NoCache: true,
	}
	if job.Disk {
		cfg.Backend = millrace.LSM
	}
	start := time.Now()
	app, err := local.New(t, cfg, bindings...)
	if err != nil {
		return trial.Result{}, err
	}
	err = app.Run(ctx)
	return trial.Result{
		Read: app.Stats().Read, Digest: sink.digest,
		Seconds: time.Since(start).Seconds(), FirstMicros: sink.first.UnixMicro(),
	}, err
}
