package query_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

func inRange(keys millrace.Range[string], k string) bool {
	return (!keys.From.Present || k >= keys.From.Value) && (!keys.To.Present || k < keys.To.Value || k == keys.To.Value && !keys.ExcludeTo)
}

func modelRows(model map[string]int64, keys millrace.Range[string]) (rows []string) {
	for _, k := range slices.Sorted(maps.Keys(model)) {
		if inRange(keys, k) {
			rows = append(rows, fmt.Sprint(k, "=", model[k]))
		}
	}
	if keys.Reverse {
		slices.Reverse(rows)
	}
	return rows
}

func TestReadsAgreeWithAModel(t *testing.T) {
	eachWay(t, asTable, func(t *testing.T, r *rig, from query.App) {
		random, model := rand.New(rand.NewPCG(1, 2)), map[string]int64{}
		key := func() string { return fmt.Sprintf("%x\x00\xff", random.IntN(12000)) }
		for round := range int64(2) {
			r.restart()
			var records []record
			for i := range int64(14000) {
				if k := key(); i%7 == 0 {
					delete(model, k)
					records = append(records, erase(k, round+1))
				} else {
					model[k] = i
					records = append(records, put(k, i, round+1))
				}
			}
			reader := query.KeyValue(from, table).With(r.send(records...))
			for _, keys := range []millrace.Range[string]{
				everything, millrace.Prefix("1").Reversed(), millrace.Prefix("2a\x00\xff"), millrace.Between("5", "6"), millrace.Between("6", "5"),
			} {
				want := modelRows(model, keys)
				expect(t, fmt.Sprint("scan ", keys), slices.Equal(texts(reader.Scan(t.Context(), keys), -1, rowText), want), true)
				n, _, err := reader.Count(t.Context(), keys)
				expect(t, "count", must(n, err), len(want))
			}
			keys := make([]string, 1500)
			for i := range keys {
				keys[i] = key()
			}
			for i, got := range must(reader.GetAll(t.Context(), keys)) {
				v, ok := model[keys[i]]
				expect(t, keys[i], got.Value, millrace.Optional[int64]{Value: v, Present: ok})
			}
		}
	})
}

// The first table's record cache would hold the update back until a checkpoint.
func TestAtLeastWaitsThroughCachesAndShuffles(t *testing.T) {
	r := newRig(t, local.Config{}, func(t *millrace.Topology) {
		totals := millrace.Reduce(millrace.Read(t, events), sums, add)
		millrace.ToTable(millrace.Rekey(totals.Updates(), func(k string, _ int64) string { return "of " + k }), table)
	})
	for i := range int64(200) {
		key := fmt.Sprint(i % 5)
		got := must(query.KeyValue(r, table).With(r.send(put(key, 1, i+1))).Get(t.Context(), "of "+key))
		expect(t, "value", got.Value, i/5+1)
		expect(t, "timestamp", got.Time, at(i+1))
		expect(t, "position", got.Position, []millrace.Position{{Topic: "events", Partition: "inbox", Offset: i + 1}})
	}
	expect(t, "checkpoints", r.Stats().Checkpoints, 0)

	r.restart()
	expect(t, "after a restart", must(query.KeyValue(r, table).With(query.Options{AtLeast: r.sent}).Get(t.Context(), "of 4")).Value, 40)

	get := func(p millrace.Position) error {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err := query.KeyValue(r, table).With(query.Options{AtLeast: []millrace.Position{p}}).Get(ctx, "a")
		return err
	}
	expectError(t, "a position to come", get(millrace.Position{Topic: "events", Partition: "inbox", Offset: 201}), context.DeadlineExceeded)
	expectError(t, "no such topic", get(millrace.Position{Topic: "other"}), query.ErrInvalid)
	_, err := query.KeyValue(r, table).With(query.Options{AtLeast: []millrace.Position{{Topic: "events", Partition: "7"}}}).Get(t.Context(), "a")
	expectError(t, "no such partition", err, query.ErrInvalid)
}

// A gatedSink keeps a checkpoint from being published.
type gatedSink struct{ entered, open chan struct{} }

func (s gatedSink) Open(context.Context, string, int) (local.Writer[int64], error) { return s, nil }
func (gatedSink) Commit(context.Context, []string) error                           { return nil }
func (gatedSink) Discard(context.Context, string) error                            { return nil }
func (gatedSink) Write(_ context.Context, rows []int64) (int, error)               { return len(rows), nil }
func (gatedSink) Close() error                                                     { return nil }

func (s gatedSink) Prepare(context.Context, int64) (string, error) {
	select {
	case s.entered <- struct{}{}:
	default:
	}
	<-s.open
	return "", nil
}

func TestCommittedWaitsUntilTheCheckpointIsDurable(t *testing.T) {
	out, sink := millrace.Topic[string, int64]{Name: "out"}, gatedSink{make(chan struct{}, 1), make(chan struct{})}
	r := newRig(t, local.Config{}, func(t *millrace.Topology) {
		in := millrace.Read(t, events)
		in.Write(out)
		millrace.Reduce(in, sums, add)
	}, local.To(out, sink))
	sent := r.send(put("a", 5, 1))
	committed := query.KeyValue(r, sums).With(query.Options{Committed: true, AtLeast: sent.AtLeast})

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-sink.entered
		time.Sleep(50 * time.Millisecond) // for the store's task to take its snapshot
		cancel()
	}()
	_, err := committed.Get(ctx, "a")
	expectError(t, "while the checkpoint is held up", err, context.Canceled)
	expect(t, "the latest meanwhile", must(query.KeyValue(r, sums).Get(t.Context(), "a")).Value, 5)

	close(sink.open)
	expect(t, "once it is durable", must(committed.Get(t.Context(), "a")).Value, 5)
	expect(t, "the checkpoint", r.StorageStats().Checkpoint.ID, 2)
}

func TestAnswersAreCopies(t *testing.T) {
	tallies := millrace.Store[string, []int64]{Name: "tallies", Initial: func() []int64 { return []int64{0} }}
	r := newRig(t, local.Config{}, func(t *millrace.Topology) {
		millrace.Aggregate(millrace.Read(t, events), tallies, func(_ string, acc []int64, v int64) []int64 {
			acc[0] += v
			return acc
		})
	})
	reader := query.KeyValue(r, tallies)
	changes := must(reader.Watch(t.Context(), everything))
	got := must(reader.With(r.send(put("a", 1, 1))).Get(t.Context(), "a"))
	scanned := must(collect(reader.Scan(t.Context(), everything)))
	must(reader.Get(t.Context(), "a")).Value.Value[0] = 100
	expect(t, "the store", must(reader.With(r.send(put("a", 2, 1))).Get(t.Context(), "a")).Value, "[3]")
	expect(t, "earlier answers", []any{got.Value, scanned[0].Value}, "[[1] [1]]")
	expect(t, "changes", texts(changes, 2, func(c query.Change[string, []int64]) string { return c.Value.String() }), "[[1] [3]]")
}

func TestStoresOutliveTheRun(t *testing.T) {
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		r := newRig(t, local.Config{Backend: backend}, asTable)
		reader := query.KeyValue(r, table).With(r.send(put("a", 1, 1)))
		must(reader.Get(t.Context(), "a")) // a stop would not wait for the record
		r.stop()
		got := must(reader.Get(t.Context(), "a"))
		expect(t, "once stopped", []any{got.Value, got.Watermark.Ended}, "[1 false]")

		r.start()
		sent := r.send(put("a", 2, 2))
		r.inbox.End()
		<-r.done
		reader = reader.With(query.Options{Committed: true, AtLeast: sent.AtLeast})
		got = must(reader.Get(t.Context(), "a"))
		expect(t, "once finished", []any{got.Value, got.Watermark.Ended}, "[2 true]")

		check(r.Savepoint(t.Context(), t.TempDir()+"/savepoint"))
		check(r.Run(t.Context()))
		expect(t, "after a run that had nothing to do", must(reader.Get(t.Context(), "a")).Value, 2)
		check(r.Run(t.Context())) // which lets go of the working files
	}
}

func TestMistakenReadersAreRefused(t *testing.T) {
	eachWay(t, asTable, func(t *testing.T, _ *rig, from query.App) {
		_, err := query.KeyValue(from, sums).Get(t.Context(), "a")
		expectError(t, "another name", err, query.ErrUnknownStore)
		_, err = query.KeyValue(from, millrace.Store[int64, int64]{Name: table.Name}).Get(t.Context(), 1)
		expectError(t, "another key", err, query.ErrInvalid)
		_, err = query.Versioned(from, millrace.VersionedStore[string, int64]{Name: table.Name}).Get(t.Context(), "a")
		expectError(t, "another kind", err, query.ErrInvalid)
		_, err = query.KeyValue(from, table).With(query.Options{Committed: true, Stale: true}).Get(t.Context(), "a")
		expectError(t, "two consistencies", err, query.ErrInvalid)
	})
}

func TestWatch(t *testing.T) {
	eachWay(t, asTable, func(t *testing.T, r *rig, from query.App) {
		reader := query.KeyValue(from, table)
		changes := must(reader.Watch(t.Context(), millrace.Between("a", "a")))
		prefixed := must(reader.Watch(t.Context(), millrace.Prefix("b")))
		r.send(erase("a", 1), put("a", 1, 1), put("c", 9, 1), put("a", 2, 2), put("bb", 7, 2), erase("a", 3))
		expect(t, "a key", texts(changes, 3, changeText), "[a=1 a=2 a=none]")
		must(reader.With(query.Options{AtLeast: r.sent}).Get(t.Context(), "a"))
		r.stop()
		rest, err := collect(prefixed)
		expect(t, "a prefix", rest, []query.Change[string, int64]{{Key: "bb", Value: millrace.Some[int64](7), Time: at(2)}})
		expectError(t, "once the job has stopped", err, query.ErrUnavailable)
	})
}

func TestSlowWatcherIsCutOff(t *testing.T) {
	r := newRig(t, local.Config{}, asTable)
	changes := must(query.KeyValue(r, table).Watch(t.Context(), everything))
	records := make([]record, 20000)
	for i := range records {
		records[i] = put("a", int64(i), 1)
	}
	expect(t, "processing", must(query.KeyValue(r, table).With(r.send(records...)).Get(t.Context(), "a")).Value, 19999)
	got, err := collect(changes)
	expectError(t, "the end", err, query.ErrSlow)
	expect(t, "the changes before it", []any{len(got), got[len(got)-1].Value}, "[16384 16383]")
}
