package bench

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// A script is a source of one partition whose rows are a function of their
// number. It never ends, so that a job can be stopped and restored.
type script[T any] struct {
	row  func(n int64) T
	upTo func() int64 // how many rows there are by now
	next atomic.Int64
	idle bool
}

func (*script[T]) Partitions(context.Context) ([]string, error) { return []string{"0"}, nil }

func (s *script[T]) Open(_ context.Context, _, position string) (local.Reader[T], error) {
	next, _ := strconv.ParseInt(position, 10, 64) // empty at the start
	s.next.Store(next)
	return s, nil
}

func (s *script[T]) Read(_ context.Context, rows []local.Row[T]) (int, error) {
	if s.idle {
		time.Sleep(time.Millisecond)
	}
	next := s.next.Load()
	n := max(min(int64(len(rows)), s.upTo()-next), 0)
	for i := range n {
		rows[i] = local.Row[T]{Value: s.row(next + i), Offset: next + i}
	}
	s.next.Add(n)
	s.idle = n < int64(len(rows))
	return int(n), nil
}

func (s *script[T]) Position() string { return strconv.FormatInt(s.next.Load(), 10) }

func (*script[T]) Close() error { return nil }

// runUntil runs a job until done, which it asks often, and then stops it.
func runUntil(b *testing.B, topology *millrace.Topology, cfg local.Config, input local.Binding, done func(*local.App) bool) *local.App {
	b.Helper()
	cfg.StopTimeout = 10 * time.Minute
	app, err := local.New(topology, cfg, input)
	if err != nil {
		b.Fatal(err)
	}
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	result := make(chan error, 1)
	go func() { result <- app.Run(ctx) }()
	for !done(app) {
		select {
		case err := <-result:
			b.Fatalf("the job stopped early: %v", err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	stop()
	if err := <-result; err != nil {
		b.Fatal(err)
	}
	return app
}
