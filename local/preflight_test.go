package local_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// failing fails every call of a name.
func failing(call string) hook {
	return func(_ context.Context, at string) error {
		if at == call {
			return errFull
		}
		return nil
	}
}

// alongside runs the job to its end, and calls second once it has a checkpoint.
func (j *roamer) alongside(second func()) error {
	first, result := j.app(nil), make(chan error)
	go func() { result <- first.Run(j.t.Context()) }()
	time.Sleep(1500 * time.Millisecond)
	second()
	return <-result
}

func TestARunThatCannotRunFencesNobody(t *testing.T) {
	t.Parallel()
	run := func(j *roamer, store string, from *source[event], to local.Sink[string]) error {
		topology, cfg := millrace.NewTopology(), j.cfg
		counts := millrace.Count(millrace.Read(topology, in), millrace.Store[int64, int64]{Name: store})
		millrace.Map(counts.Updates(), func(_, _ int64) string { return "" }).Write(out)
		cfg.StateDir, cfg.OpenBucket = j.t.TempDir(), j.shelf.opener(nil)
		app, err := local.New(topology, cfg, local.From(in, from), local.To(out, to))
		j.must(err)
		return app.Run(j.t.Context())
	}
	rows := func() *source[event] { return sourceOf(1, events(120, 5)...) }
	for name, c := range map[string]struct {
		second func(*roamer) error
		want   string
	}{
		"a renamed store": {func(j *roamer) error { return run(j, "tallies", rows(), outlet{&j.jobs, nil}) }, `store "counts"`},
		"other partitions": {func(j *roamer) error {
			j.cfg.Partitions = 3
			return j.advance(nil)
		}, "has 1 partitions"},
		"another savepoint": {func(j *roamer) error {
			j.cfg.FromSavepoint = savepointURL
			return j.advance(nil)
		}, "did not start from"},
		"no right to read": {func(j *roamer) error { return j.advance(failing("Get blob")) }, "permission"},
		"damage": {func(j *roamer) error {
			key := j.shelf.named(jobURL + "/blob-")[0]
			whole := j.shelf.objects[key]
			j.shelf.with(func() { j.shelf.objects[key] = flipped(whole) })
			defer j.shelf.with(func() { j.shelf.objects[key] = whole })
			return j.advance(nil)
		}, "damaged"},
		"a source that does not open": {func(j *roamer) error {
			from := rows()
			from.hook = failing("Source.Open")
			return run(j, "counts", from, outlet{&j.jobs, nil})
		}, `input "`},
		"a sink that does not open": {func(j *roamer) error { return run(j, "counts", rows(), shut{outlet{&j.jobs, nil}}) }, `output "`},
	} {
		inBubble(t, name, func(t *testing.T) {
			j := newRoamer(t, millrace.Memory)
			j.must(j.alongside(func() { expectError(t, c.second(j), c.want) }))
			expectRows(t, j.output(), tallied(120, 0))
		})
	}
}

type shut struct{ outlet }

func (shut) Open(context.Context, string, int) (local.Writer[string], error) { return nil, errFull }

func TestASlowRunTakesOverFromTheLatestCheckpoint(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		j := newRoamer(t, backend)
		err := j.alongside(func() {
			j.finish(nth("Get blob", 1, func(context.Context) error {
				time.Sleep(2600 * time.Millisecond) // for two more checkpoints
				return nil
			}))
		})
		if !errors.Is(err, local.ErrFenced) {
			t.Errorf("the older run ended with %v", err)
		}
		expectRows(t, j.output(), tallied(120, 0))
	})
}

func TestAJobThatHasStoppedIsLoadedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newRoamer(t, millrace.Memory)
		j.must(j.advance(nil))
		j.cfg.StateDir = t.TempDir()
		// Were it loaded again after the claim, the blobs would be missed.
		var claimed atomic.Bool
		j.finish(func(_ context.Context, call string) error {
			if call == "PutIfAbsent" && !claimed.Swap(true) {
				j.must(os.RemoveAll(filepath.Join(j.cfg.StateDir, "copies")))
			}
			if strings.HasSuffix(call, "blob") && claimed.Load() {
				return errFull
			}
			return nil
		})
	})
}
