// Package runenv is what the runtimes and the library's own sources
// and sinks tell each other beyond the public contract.
package runenv

import (
	"context"
	"io"
	"log/slog"
)

// An Env is what one run lends to its sources and sinks.
type Env struct {
	Logger *slog.Logger

	// TempDir is removed at the end of the run, and may not exist yet.
	TempDir string

	Outages *Outages

	// OpenBucket returns the millrace.Bucket at a URL. It is nil if the job has no way to.
	OpenBucket func(ctx context.Context, url string) (io.Closer, error)
}

// BucketOpener makes an [Env.OpenBucket] of a Config's, which may be nil.
func BucketOpener[B io.Closer](open func(context.Context, string) (B, error)) func(context.Context, string) (io.Closer, error) {
	if open == nil {
		return nil
	}
	return func(ctx context.Context, url string) (io.Closer, error) { return open(ctx, url) }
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
