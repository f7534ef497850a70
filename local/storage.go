package local

import (
	"context"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// storage opens the place of checkpoints or of a savepoint.
func (a *App) storage(ctx context.Context, location string) (_ checkpoint.Storage, release func() error, _ error) {
	return checkpoint.OpenStorage(ctx, location, a.cfg.OpenBucket)
}
