package local

import (
	"context"
	"io"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/local/internal/recovery"
)

// withSession opens the job's checkpoints for a call of f.
func (a *App) withSession(ctx context.Context, f func(*recovery.Session) error) error {
	cfg := recovery.Config{Settings: a.cfg, Plan: a.plan, Sources: map[string]recovery.Source{}, Sinks: map[string]recovery.Sink{}}
	for topic, s := range a.sources {
		cfg.Sources[topic] = recoverySource{s}
	}
	for topic, s := range a.sinks {
		cfg.Sinks[topic] = recoverySink{s}
	}
	return recovery.With(ctx, cfg, f)
}

type recoverySource struct{ source }

func (s recoverySource) Locator(partition string) func(int64) string { return s.locator(partition) }

func (s recoverySource) Try(ctx context.Context, partition, position string) error {
	return s.try(ctx, partition, position)
}

func (s recoverySource) Grown(ctx context.Context, saved checkpoint.Input) (bool, error) {
	return s.grown(ctx, saved)
}

func (s recoverySource) Pooled(partitions int) bool { return pooled(s.source, partitions) }

// Replayable is false for an Inbox: its senders have been told that it has their records.
func (s recoverySource) Replayable() bool { return s.inbox() == nil }

type recoverySink struct{ sink }

func (s recoverySink) Try(ctx context.Context, job string) (io.Closer, error) { return s.try(ctx, job) }
