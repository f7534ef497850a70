// Package runenv is what the embedded runtime and the library's own sources
// and sinks tell each other beyond the public contract.
package runenv

import (
	"context"
	"log/slog"
)

// An Env is what one run lends to its sources and sinks.
type Env struct {
	Logger *slog.Logger

	// TempDir is removed at the end of the run, and may not exist yet.
	TempDir string

	Outages *Outages
}

type envKey struct{}

// WithEnv returns a context that carries env.
func WithEnv(ctx context.Context, env *Env) context.Context {
	return context.WithValue(ctx, envKey{}, env)
}

// EnvOf returns nil outside a run.
func EnvOf(ctx context.Context) *Env {
	env, _ := ctx.Value(envKey{}).(*Env)
	return env
}

// Logger returns the run's logger, or outside a run the default one.
func Logger(ctx context.Context) *slog.Logger {
	if env := EnvOf(ctx); env != nil {
		return env.Logger
	}
	return slog.Default()
}

// Bounded is a source that can say whether its partitions end, and never wait for rows
// to be written.
type Bounded interface{ Bounded() bool }
