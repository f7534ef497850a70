package query_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

type record = millrace.Record[string, int64]

var (
	events = millrace.Topic[string, int64]{Name: "events", Watermark: millrace.InOrder()}
	table  = millrace.Store[string, int64]{Name: "table"}
	sums   = millrace.Store[string, int64]{Name: "sums"}
	prices = millrace.VersionedStore[string, int64]{Name: "prices", History: time.Second}

	everything = millrace.Range[string]{}
	always     = time.Time{}
	quiet      = slog.New(slog.DiscardHandler)
)

// patience is the time that a query gets, so that none runs out on a slow machine.
const patience = time.Hour

func at(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

func put(key string, v, millis int64) record {
	return record{Key: key, Value: millrace.Some(v), Time: at(millis)}
}

func erase(key string, millis int64) record { return record{Key: key, Time: at(millis)} }

func add(_ string, a, b int64) int64 { return a + b }

func asTable(t *millrace.Topology) { millrace.ReadTable(t, events, table) }

func asPrices(t *millrace.Topology) { millrace.ReadTable(t, events, prices) }

// A rig runs a topology that reads events from an Inbox. Checkpoints are taken
// only when something asks for one.
type rig struct {
	*local.App
	t     *testing.T
	inbox *local.Inbox[record]
	stop  func()
	done  chan struct{}
	sent  []millrace.Position
}

func newRig(t *testing.T, cfg local.Config, build func(*millrace.Topology), more ...local.Binding) *rig {
	t.Helper()
	topology := millrace.NewTopology()
	build(topology)
	r := &rig{t: t, inbox: new(local.Inbox[record])}
	if cfg.StateDir == "" {
		cfg.StateDir = t.TempDir()
	}
	cfg.Partitions, cfg.CheckpointEvery, cfg.Logger = 3, time.Hour, quiet
	r.App = must(local.New(topology, cfg, append(more, local.FromRecords(events, r.inbox))...))
	must(query.NewServer(r, query.Config{Timeout: patience})) // whose settings the readers take
	r.start()
	return r
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := r.Run(ctx); err != nil {
			r.t.Error(err)
		}
	}()
	r.done, r.stop = done, sync.OnceFunc(func() {
		cancel()
		<-done
	})
	r.t.Cleanup(r.stop)
	for job.HostOf(r).Report().Phase != job.Running {
		select {
		case <-done:
			r.t.FailNow()
		case <-time.After(time.Millisecond):
		}
	}
}

func unready(app query.App) bool {
	phase := job.HostOf(app).Report().Phase
	return phase == job.Starting || phase == job.Restoring
}

// send returns the Options that wait for the records.
func (r *rig) send(records ...record) query.Options {
	ack := must(r.inbox.Send(r.t.Context(), records...))
	r.sent = []millrace.Position{must(ack.Position(r.t.Context()))}
	return query.Options{AtLeast: r.sent}
}

// restart leaves the working set of the lsm backend empty.
func (r *rig) restart() {
	r.stop()
	r.start()
}

func serve(t *testing.T, app query.App, cfg query.Config) *query.Server {
	cfg.Addr, cfg.Logger, cfg.Timeout = "127.0.0.1:0", quiet, cmp.Or(cfg.Timeout, patience)
	server := must(query.Listen(app, cfg))
	t.Cleanup(func() { check(server.Close()) })
	return server
}

func clientOf(t *testing.T, cfg query.ClientConfig) *query.Client {
	cfg.Timeout = patience
	client := must(query.NewClient(cfg))
	t.Cleanup(client.Close)
	return client
}

// eachWay runs a test on both backends, for the App and for a Client.
func eachWay(t *testing.T, build func(*millrace.Topology), test func(t *testing.T, r *rig, from query.App)) {
	t.Run("memory, inside", func(t *testing.T) {
		r := newRig(t, local.Config{}, build)
		test(t, r, r)
	})
	t.Run("lsm, outside", func(t *testing.T) {
		r := newRig(t, local.Config{Backend: millrace.LSM}, build)
		test(t, r, clientOf(t, query.ClientConfig{URLs: []string{serve(t, r, query.Config{}).URL()}}))
	})
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func collect[T any](rows iter.Seq2[T, error]) (all []T, _ error) {
	for row, err := range rows {
		if err != nil {
			return all, err
		}
		all = append(all, row)
	}
	return all, nil
}

// texts returns how the first n steps of an iterator print, or all for n < 0.
func texts[T any](rows iter.Seq2[T, error], n int, text func(T) string) (all []string) {
	for row, err := range rows {
		if err != nil {
			return append(all, err.Error())
		}
		if all = append(all, text(row)); len(all) == n {
			break
		}
	}
	return all
}

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		t.Errorf("%s:\n got %.1500s\nwant %.1500s", what, g, w)
	}
}

func expectError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got the error %v, want %v", what, got, want)
	}
}

func rowText(r query.Row[string, int64]) string { return fmt.Sprint(r.Key, "=", r.Value) }

func changeText(c query.Change[string, int64]) string { return fmt.Sprint(c.Key, "=", c.Value) }
