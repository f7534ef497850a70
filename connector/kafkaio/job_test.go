package kafkaio_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec/avro"
	"github.com/millrace-streams/millrace/codec/registry"
	"github.com/millrace-streams/millrace/connector/kafkaio"
	"github.com/millrace-streams/millrace/internal/statedir"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/local"
)

var quiet = slog.New(slog.DiscardHandler)

// counting writes each key's running count, as text.
func counting(in, out topic) *millrace.Topology {
	t := millrace.NewTopology()
	counts := millrace.Count(millrace.Read(t, in), millrace.Store[string, int64]{Name: "counts"})
	millrace.Map(counts.Updates(), func(key string, n int64) string { return key + strconv.FormatInt(n, 10) }).Write(out)
	return t
}

// start runs a job, and returns what stops it.
func (r *rig) start(run func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	var err error
	go func() { defer close(done); err = run(ctx) }()
	stop = func() error { cancel(); <-done; return err }
	r.t.Cleanup(func() { _ = stop() })
	return stop
}

// Each run loses its network at a request that is chosen at random, as if it had crashed there.
func TestAnEmbeddedJobCountsExactlyOnceThroughCrashes(t *testing.T) {
	r := newRig(t)
	in, out := topic{Name: r.Topic("in", 2)}, topic{Name: r.Topic("out", 2)}
	cfg := local.Config{StateDir: t.TempDir(), Partitions: 2, NoCache: true, CheckpointEvery: 10 * time.Millisecond, StopTimeout: 20 * time.Millisecond, Logger: quiet}
	const rounds = 12
	for round := range rounds {
		r.Produce(append(raw(in.Name, 0, "a b"), raw(in.Name, 1, "c")...)...)
		crash := r.crashAfter(5 + rand.IntN(25))
		stop := r.start(must(local.New(counting(in, out), cfg,
			local.FromRecords(in, kafkaio.Source(r.config, in)), local.ToRecords(out, kafkaio.Sink(crash.config, out)))).Run)
		select {
		case <-crash.happened:
		case <-time.After(300 * time.Millisecond):
		}
		_ = stop() // It gives up on the sink, and may leave the run to end by itself.
		r.Await("the run to end", func() bool {
			unlock, err := statedir.Lock(cfg.StateDir)
			return err == nil && unlock() == nil
		})
		if round%3 == 0 {
			r.timeOut(out.Name)
		}
	}
	cfg.StopTimeout = 0
	r.Must(must(local.New(counting(in, out), cfg,
		local.FromRecords(in, kafkaio.Source(r.config, in, kafkaio.SourceOptions{End: millrace.FromEnd})), local.ToRecords(out, kafkaio.Sink(r.config, out)))).Run(r.ctx))
	seen := map[string]int{}
	for _, record := range r.Read(out.Name) {
		seen[string(record.Key)]++
		equal(t, string(record.Value), fmt.Sprint(string(record.Key), seen[string(record.Key)]))
	}
	equal(t, seen, map[string]int{"a": rounds, "b": rounds, "c": rounds})
}

// await waits until a topic has just these values, in any order.
func (r *rig) await(out topic, want string) {
	r.t.Helper()
	var got []string
	r.Await(want, func() bool { got = strings.Fields(r.values(out.Name)); return len(got) >= len(strings.Fields(want)) })
	slices.Sort(got)
	equal(r.t, strings.Join(got, " "), want)
}

func TestAnEmbeddedJobTakesUpNewTopicsAndKeepsItsStart(t *testing.T) {
	r := newRig(t)
	in, out, first := topic{Name: "in"}, topic{Name: r.Topic("out", 1)}, r.Topic("in-1", 1)
	r.put(first, 0, "old")
	cfg := local.Config{StateDir: t.TempDir(), NoCache: true, CheckpointEvery: 20 * time.Millisecond, Logger: quiet}
	job := func(pattern string) *local.App {
		from := kafkaio.Source(r.config, in, kafkaio.SourceOptions{Pattern: r.Name(pattern), Start: millrace.FromEnd, DiscoverEvery: 20 * time.Millisecond})
		return must(local.New(counting(in, out), cfg, local.FromRecords(in, from), local.ToRecords(out, kafkaio.Sink(r.config, out))))
	}
	app := job(`in-\d`)
	stop := r.start(app.Run)
	r.Await("the start", func() bool { return app.Stats().Checkpoints > 0 })
	r.put(r.Topic("in-2", 1), 0, "a b")
	r.await(out, "a1 b1")
	r.Must(stop())

	r.put(first, 0, "a")
	refused(t, job("in-1").Run(r.ctx), "in-2", "does not match its Pattern", "DropUnclaimedState")
	cfg.DropUnclaimedState = true
	r.start(job("in-1").Run)
	r.await(out, "a1 a2 b1")
}

func (r *rig) onKafka() kafka.Config {
	return kafka.Config{Brokers: r.Brokers, Application: r.Name("app"), StateDir: r.t.TempDir(), NoCache: true, Logger: quiet}
}

func TestASavepointOfTheKafkaRuntimeGoesOnAtItsOffsets(t *testing.T) {
	r := newRig(t)
	in, out := topic{Name: r.Topic("in", 1)}, topic{Name: r.Topic("out", 1)}
	r.begin("producer", in.Name, "a b")(kgo.TryCommit)
	app, savepoint := must(kafka.New(counting(in, out), r.onKafka())), filepath.Join(t.TempDir(), "savepoint")
	stop := r.start(app.Run)
	r.await(out, "a1 b1")
	r.Must(app.Savepoint(r.ctx, savepoint))
	r.Must(stop())
	r.put(in.Name, 0, "a b")

	for i, c := range []struct {
		resume map[string]millrace.Resume
		want   string
	}{{nil, "a2 b2"}, {map[string]millrace.Resume{in.Name: millrace.FromOffsets(4)}, "b2"}} {
		to := r.Topic(fmt.Sprint("embedded", i), 1)
		r.Must(must(local.New(counting(in, out), local.Config{StateDir: t.TempDir(), FromSavepoint: savepoint, ResumeAt: c.resume, Logger: quiet},
			local.FromRecords(in, kafkaio.Source(r.config, in, kafkaio.SourceOptions{End: millrace.FromEnd})),
			local.ToRecords(out, kafkaio.Sink(r.config, out, kafkaio.SinkOptions{Topic: to})))).Run(r.ctx))
		r.await(topic{Name: to}, c.want)
	}
}

func TestTheKafkaRuntimeReadsTopicsByPattern(t *testing.T) {
	r := newRig(t)
	in, out, first := topic{Name: "in"}, topic{Name: r.Topic("out", 1)}, r.Topic("in-1", 2)
	start := func() (stop func() error) {
		from := kafkaio.Source(r.config, in, kafkaio.SourceOptions{Pattern: r.Name(`in-\d`), DiscoverEvery: 20 * time.Millisecond})
		cfg := r.onKafka()
		cfg.Partitions = 2
		return r.start(must(kafka.New(counting(in, out), cfg, kafka.FromRecords(in, from), kafka.ToRecords(out, kafkaio.Sink(r.config, out)))).Run)
	}
	r.put(first, 1, "a b")
	stop := start()
	r.await(out, "a1 b1")
	r.put(r.Topic("in-2", 1), 0, "a")
	r.await(out, "a1 a2 b1")
	r.Must(stop())

	r.put(r.Topic("in-3", 1), 0, "b")
	r.put(first, 0, "c")
	start()
	r.await(out, "a1 a2 b1 b2 c1")
}

func TestARegistrysSubjectsFollowTheKafkaTopics(t *testing.T) {
	r := newRig(t)
	schemas := srfake.New()
	t.Cleanup(schemas.Close)
	client, name := registry.New(registry.Config{URLs: []string{schemas.URL()}}), r.Topic("chosen", 1)
	both := topic{Name: "both", ValueCodec: avro.New[string](avro.Options{Registry: client}), Route: func(record) string { return name }}
	s, sent := kafkaio.Sink(r.config, both), typed("a")
	sent[0].Headers = millrace.Headers{}.With("__value_schema_id", "stale")
	r.Must(s.Commit(r.ctx, r.prepare(r.writer(s, "job"), sent...)))
	_, registered := schemas.GetSchema(name+"-value", 1)
	equal(t, []any{registered, r.values(name)}, []any{true, "\x00\x00\x00\x00\x01\x02a"})
	r.Produce(&kgo.Record{Topic: name, Value: []byte("\x02b"), Headers: []kgo.RecordHeader{{Key: "__value_schema_id", Value: []byte{0, 0, 0, 0, 1}}}})
	equal(t, r.drain(r.open(kafkaio.Source(r.config, both, kafkaio.SourceOptions{Topics: []string{name}}), name+"/0", "")), "a b")
}
