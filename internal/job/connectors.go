package job

import (
	"context"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/runenv"
)

// Outages are those of an instance's sources and sinks. The zero value has none.
type Outages struct{ all runenv.Outages }

// Current may be called from any goroutine.
func (o *Outages) Current() (current []millrace.Outage) {
	for _, outage := range o.all.Current() {
		current = append(current, millrace.Outage(outage))
	}
	return current
}

// ConnectorContext returns the context for a run's sources and sinks. The caller removes
// tempDir at the end of the run.
func (s *Settings) ConnectorContext(ctx context.Context, tempDir string, outages *Outages) context.Context {
	return runenv.WithEnv(ctx, &runenv.Env{Logger: s.Logger, TempDir: tempDir, Outages: &outages.all, OpenBucket: runenv.BucketOpener(s.OpenBucket)})
}
