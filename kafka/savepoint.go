package kafka

import "context"

// Savepoint writes the state and input offsets of the whole application to a new
// location, which every instance must be able to write. It can be called on any
// instance that is running. [Config.FromSavepoint] starts an application from it,
// with any partition count, and so does the embedded runtime.
//
// The inputs pause while the repartition topics empty, which takes a few commits
// for each stage. No window fires early. The location goes to the other instances
// through the progress topic, so a URL that may hold a secret is refused.
func (a *App) Savepoint(ctx context.Context, location string) error {
	return a.instance.Savepoint(ctx, location, false)
}

// StopWithSavepoint is like [App.Savepoint], and stops every instance at the
// savepoint, so that an application started from it repeats no output.
func (a *App) StopWithSavepoint(ctx context.Context, location string) error {
	return a.instance.Savepoint(ctx, location, true)
}
