package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/query"
)

const queriedKeys = 12

var queriedSums = store{Name: "sums"}

// An inquiry asks instances for sums that only ever grow, and checks each answer.
type inquiry struct {
	*rig
	in, out topic
	ctx     context.Context
	askers  sync.WaitGroup

	// Every key has been sent so many ones, and has had so many committed.
	sent, committed atomic.Int64
}

func newInquiry(t *testing.T) *inquiry {
	r := newRig(t)
	q := &inquiry{rig: r, in: r.topic("in", 3), out: r.topic("out", 1), ctx: t.Context()}
	t.Cleanup(q.askers.Wait)
	return q
}

// A queried instance is asked through the same readers until the test ends, even
// once it has gone.
type queried struct {
	*instance
	server   *query.Server
	answered atomic.Int64
}

func (q *inquiry) join(backend millrace.Backend) *queried {
	cfg := q.config()
	cfg.Standbys, cfg.Backend = 1, backend
	i := &queried{instance: q.start(summingShuffled(q.in, q.out), cfg)}
	var err error
	i.server, err = query.Listen(i.App, query.Config{Addr: "127.0.0.1:0", Token: "shared", RetryFor: 50 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	q.Must(err)
	q.t.Cleanup(func() { _ = i.server.Close() })
	reader := query.KeyValue(i.App, queriedSums)
	q.askers.Go(func() {
		for n := 0; q.ctx.Err() == nil; n++ {
			options := []query.Options{{}, {Stale: true}, {Committed: true}}[n%3]
			switch err := q.ask(reader.With(options), options, n); {
			case err == nil:
				i.answered.Add(1)
			case !errors.Is(err, query.ErrUnavailable):
				q.t.Errorf("%+v: %v", options, err)
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	return i
}

// ask returns an error for a wrong answer too. Only one that is marked as stale
// may lack what has been committed.
func (q *inquiry) ask(reader query.KeyValueReader[string, int64], options query.Options, n int) error {
	least := q.committed.Load()
	check := func(key string, sum int64, stale bool) error {
		if most := q.sent.Load(); sum > most || sum < least && !stale || stale && !options.Stale {
			return fmt.Errorf("%s is %d (stale: %v), want from %d to %d", key, sum, stale, least, most)
		}
		return nil
	}
	if n%4 > 0 {
		key := fmt.Sprint("k", n/4%queriedKeys)
		got, err := reader.Get(q.ctx, key)
		if err != nil {
			return err
		}
		return check(key, got.Value.Value, got.Stale)
	}
	rows, last := 0, ""
	for row, err := range reader.Scan(q.ctx, millrace.Range[string]{}) {
		if err != nil {
			return err
		}
		if row.Key <= last {
			return fmt.Errorf("a scan has %s after %s", row.Key, last)
		}
		if err := check(row.Key, row.Value, row.Stale); err != nil {
			return err
		}
		rows, last = rows+1, row.Key
	}
	if least > 0 && rows != queriedKeys && !options.Stale {
		return fmt.Errorf("a scan has %d of %d rows", rows, queriedKeys)
	}
	return nil
}

// round sends each key a one, and reads those writes through an instance.
func (q *inquiry) round(through *queried) {
	q.t.Helper()
	want := q.sent.Add(1)
	var records []*kgo.Record
	var keys []string
	for _, e := range ones(queriedKeys, queriedKeys) {
		records, keys = append(records, q.record(q.in, e)), append(keys, e.key)
	}
	q.Produce(records...)
	options := query.Options{Committed: true}
	for _, r := range records {
		options.AtLeast = append(options.AtLeast, millrace.Position{Topic: r.Topic, Partition: fmt.Sprint(r.Partition), Offset: r.Offset + 1})
	}
	q.Await("an answer", func() bool {
		sums, err := query.KeyValue(through.App, queriedSums).With(options).GetAll(q.ctx, keys)
		if errors.Is(err, query.ErrUnavailable) {
			return false
		}
		q.Must(err)
		for i, sum := range sums {
			if sum.Value != millrace.Some(want) {
				q.t.Fatalf("%s is %v after its write, want %d", keys[i], sum.Value, want)
			}
		}
		return true
	})
	q.committed.Store(want)
}

// settle waits until just these instances share the store, and each answers again.
func (q *inquiry) settle(instances ...*queried) {
	q.t.Helper()
	q.Await(fmt.Sprint(len(instances), " instances to share the work"), func() bool {
		all, _ := query.Instances(q.ctx, instances[0].App)
		for _, in := range all {
			if in.URL == "" || len(in.Active)+len(in.Standby) == 0 {
				return false
			}
		}
		return len(all) == len(instances)
	})
	for _, i := range instances {
		q.round(i)
		before := i.answered.Load()
		q.Await("more answers", func() bool { return i.answered.Load() >= before+4 || q.t.Failed() })
	}
}

func TestQueriesWhileOneInstanceIsKilledAndAnotherJoins(t *testing.T) {
	backends(t, func(t *testing.T, backend millrace.Backend) {
		q := newInquiry(t)
		a, b, c := q.join(backend), q.join(backend), q.join(backend)
		q.settle(a, b, c)

		reader := query.KeyValue(a.App, queriedSums)
		owner, err := reader.Owner(q.ctx, "k0")
		if errors.Is(err, query.ErrUnavailable) {
			q.Await("an owner", func() bool { owner, err = reader.Owner(q.ctx, "k0"); return err == nil })
		}
		q.Must(err)
		if want := int(kafkatest.Partition([]byte("k0"), 3)); owner.Partition != want {
			t.Errorf("k0 is in partition %d, want %d", owner.Partition, want)
		}
		// The victim is one that has something to lose.
		switch owner.Active.URL {
		case a.server.URL():
			a, c = c, a
		case b.server.URL():
			b, c = c, b
		}
		c.Cut()
		q.Must(c.server.Close())
		c.crash()
		c.expire()
		d := q.join(backend)
		q.round(a)
		q.settle(a, b, d)
	})
}

func TestQueriesDuringRebalances(t *testing.T) {
	q := newInquiry(t)
	a := q.join(millrace.Memory)
	q.settle(a)
	b := q.join(millrace.Memory)
	q.round(a)
	q.settle(a, b)
	a.stop()
	q.round(b)
	q.settle(b)
}

// The changelog has the store become empty, and then fill again.
func TestBatchesSurviveAReplayOfTheChangelog(t *testing.T) {
	r := newRig(t)
	in, out, pairs := r.topic("in", 1), r.topic("out", 1), millrace.WindowStore[string, int64]{Name: "pairs"}
	start := func() *instance {
		topology := millrace.NewTopology()
		sums, _ := millrace.ReduceWindows(millrace.Read(topology, in), millrace.Batches{Size: 2}, pairs, add)
		named(sums).Write(out)
		return r.start(topology, r.config())
	}
	first := start()
	for i := range int64(3) {
		r.send(in, event{"a", 1 << i, i})
		after := query.Options{Committed: true, AtLeast: []millrace.Position{{Topic: in.Name, Partition: "0", Offset: i + 1}}}
		r.Await("the commit", func() bool {
			_, _, err := query.Windows(first.App, pairs).With(after).Count(t.Context(), millrace.Range[string]{}, time.Time{}, time.Time{})
			return err == nil
		})
	}
	first.stop()
	start()
	r.send(in, event{"a", 8, 3})
	r.awaitLines(out, "a@0=3", "a@2=12")
}
