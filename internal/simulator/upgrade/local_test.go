package upgrade

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

func TestUpgradesEmbedded(t *testing.T) {
	testSeeds(t, 12, func(t *testing.T, s scenario) job {
		return &embedded{scenario: s, t: t, written: map[string][]record{}, cfg: local.Config{
			StateDir: t.TempDir(), Partitions: 2, Workers: int(s.seed % 2), CheckpointEvery: 20 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
		}}
	})
}

// An embedded job runs in package local, and every third one goes through a savepoint.
type embedded struct {
	scenario
	t   *testing.T
	cfg local.Config

	mu      sync.Mutex
	written map[string][]record
}

// start runs a design, and sends each inbox its half of the input.
func (j *embedded) start(ctx context.Context, d design, first bool) (_ *local.App, _ []local.Ack, result <-chan error) {
	var bindings []local.Binding
	inboxes := map[int]*local.Inbox[record]{}
	for _, n := range d {
		if n.isSource() {
			inboxes[n.id] = new(local.Inbox[record])
			bindings = append(bindings, local.FromRecords(topicOf(n, ""), inboxes[n.id]))
		}
		if n.written {
			bindings = append(bindings, local.ToRecords(topic{Name: n.output()}, local.FuncSink(func(_ context.Context, r record) error {
				j.mu.Lock()
				defer j.mu.Unlock()
				j.written[n.output()] = append(j.written[n.output()], r)
				return nil
			})))
		}
	}
	app, err := local.New(d.build(""), j.cfg, bindings...)
	j.must(err)
	var acks []local.Ack
	for id, inbox := range inboxes {
		ack, err := inbox.Send(ctx, j.half(d[d.index(id)], first)...)
		j.must(err)
		if acks = append(acks, ack); !first {
			inbox.End()
		}
	}
	done := make(chan error, 1)
	go func() { done <- app.Run(ctx) }()
	return app, acks, done
}

func (j *embedded) must(err error) {
	j.t.Helper()
	if err != nil {
		j.t.Fatal(err)
	}
}

func (j *embedded) runHalf(d design) {
	ctx, stop := context.WithCancel(j.t.Context())
	defer stop()
	app, acks, result := j.start(ctx, d, true)
	for _, ack := range acks {
		j.must(ack.Wait(ctx))
	}
	stop()
	j.must(<-result)
	if j.seed%3 == 0 {
		j.cfg.FromSavepoint = filepath.Join(j.t.TempDir(), "savepoint")
		j.must(app.Savepoint(j.t.Context(), j.cfg.FromSavepoint))
		j.cfg.StateDir, j.cfg.Partitions, j.cfg.Backend = j.t.TempDir(), 3, millrace.LSM
	}
}

func (j *embedded) finish(d design, dropUnclaimed bool) error {
	j.cfg.DropUnclaimedState = dropUnclaimed
	_, _, result := j.start(j.t.Context(), d, false)
	return <-result
}

func (j *embedded) table(output string) rows { return tableOf(j.written[output]) }
