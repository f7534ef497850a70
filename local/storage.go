package local

import (
	"context"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// storage opens the place of checkpoints or of a savepoint.
func (a *App) storage(_ context.Context, location string) (_ checkpoint.Storage, release func() error, _ error) {
	storage, err := checkpoint.At(location)
	return storage, func() error { return nil }, err
}
