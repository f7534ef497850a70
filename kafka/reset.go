package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace/internal/binding"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/reset"
)

// ResetOptions say how [Reset] goes about it.
type ResetOptions struct {
	// Confirm deletes. Without it, Reset only says what it would delete.
	Confirm bool
}

// Reset makes an application start over: it deletes its internal topics and its
// group's offsets, and leaves its inputs and outputs alone. It describes each
// thing that it has deleted, for people to read. No instance may be running.
//
// It needs only the Application and the way to its brokers. Checkpoints that are
// left on the instances are recognised as out of date. Given the application's
// bindings, it first completes what a crash has left in their sinks.
func Reset(ctx context.Context, cfg Config, options ResetOptions, bindings ...Binding) (deleted []string, err error) {
	if cfg.StateDir == "" {
		cfg.StateDir = "unused"
	}
	checked, err := cfg.check()
	if err != nil {
		return nil, err
	}
	c, err := admin.NewCluster(checked.Client)
	if err == nil {
		defer c.Close()
		tempDir := filepath.Join(os.TempDir(), "millrace-reset-"+rand.Text())
		deleted, err = reset.Run(checked.ConnectorContext(ctx, tempDir, new(job.Outages)), c, options.Confirm, binding.Sinks(bindings))
		err = errors.Join(err, os.RemoveAll(tempDir))
	}
	if err != nil {
		err = fmt.Errorf("millrace: reset: %w", err)
	}
	return deleted, err
}
