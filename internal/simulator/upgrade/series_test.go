package upgrade

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/millracetest"
)

// A series is the topologies that one job runs in turn, each on the next part of the input.
type series struct {
	name     string
	versions []func(*version)
	refusal  string // of the last version, if it must be refused
	drops    bool
	onKafka  bool
}

// A version is a topology that knows its topics.
type version struct {
	*millrace.Topology
	prefix          string
	inputs, outputs []string
}

func (s series) build(i int, prefix string) *version {
	v := &version{Topology: millrace.NewTopology(), prefix: prefix}
	s.versions[i](v)
	return v
}

func (v *version) topic(name string) topic {
	return topic{Name: v.prefix + name, Watermark: millrace.MaxDelay(time.Second)}
}

func (v *version) input(name string) topic {
	v.inputs = append(v.inputs, name)
	return v.topic(name)
}

func (v *version) output(name string) topic {
	v.outputs = append(v.outputs, name)
	return topic{Name: v.prefix + name}
}

func (v *version) stream(name string) stream { return millrace.Read(v.Topology, v.input(name)) }

func (v *version) table(name string) table {
	return millrace.ReadTable(v.Topology, v.input(name), store{Name: name})
}

func (v *version) versioned(name string) table {
	return millrace.ReadTable(v.Topology, v.input(name), millrace.VersionedStore[string, int64]{Name: name, History: time.Hour})
}

// partsOf returns the records of a topic for some versions. Each key is written once,
// and later in "a" than elsewhere. "d" also deletes a key of the version before.
func partsOf(name string, from, to int) (records []record) {
	const keys = 40
	for i := int64(from * keys); i < int64(to*keys); i++ {
		r := record{Key: fmt.Sprint("k", i), Value: millrace.Some(i + 1000*int64(name[0]-'a')), Time: at(1000 + 10*i)}
		if name == "a" {
			r.Time = r.Time.Add(time.Millisecond)
		}
		if records = append(records, r); name == "d" && i > 0 && i%keys == 0 {
			records = append(records, record{Key: fmt.Sprint("k", i-1), Time: r.Time})
		}
	}
	return records
}

// A runner runs a version on some input, which it ends if it is the last, and adds to what is written.
type runner func(v *version, input map[string][]record, last bool, written map[string][]record) error

// check compares each output with that of the last version on the whole input.
func (s series) check(t *testing.T, prefix string, run runner) {
	written, sent := map[string][]record{}, map[string]int{}
	last := len(s.versions) - 1
	for i := range s.versions {
		v, input := s.build(i, prefix), map[string][]record{}
		for _, name := range v.inputs {
			input[name], sent[name] = partsOf(name, sent[name], i+1), i+1
		}
		switch err := run(v, input, i == last, written); {
		case i == last && s.refusal != "" && err != nil && strings.Contains(err.Error(), s.refusal):
			return
		case err != nil:
			t.Fatalf("version %d: %v", i, err)
		}
	}
	if s.refusal != "" {
		t.Errorf("it was not refused with %q", s.refusal)
	}
	v, input, want := s.build(last, ""), map[string][]record{}, map[string][]record{}
	for _, name := range v.inputs {
		input[name] = partsOf(name, 0, last+1)
	}
	if err := s.inDriver(t)(v, input, true, want); err != nil {
		t.Fatal(err)
	}
	for _, name := range v.outputs {
		if got, want := tableOf(written[name]), tableOf(want[name]); len(want) == 0 || !maps.Equal(got, want) {
			t.Errorf("%s ends as %v, want %v", name, got, want)
		}
	}
}

func (s series) inDriver(t *testing.T) runner {
	var d *millracetest.Driver
	return func(v *version, input map[string][]record, last bool, written map[string][]record) error {
		if d == nil {
			d = millracetest.New(t, v.Topology, millracetest.Config{Partitions: 3, Cache: true, DropUnclaimedState: s.drops})
		} else if err := d.Try(func() { d.Upgrade(v.Topology) }); err != nil {
			return err
		}
		type sending struct {
			record
			to string
		}
		var all []sending
		for _, name := range v.inputs {
			for _, r := range input[name] {
				all = append(all, sending{r, name})
			}
		}
		slices.SortStableFunc(all, func(a, b sending) int { return cmp.Compare(a.Time.UnixMilli(), b.Time.UnixMilli()) })
		for _, r := range all {
			millracetest.InputOf(d, v.topic(r.to)).SendRecord(r.record)
		}
		if d.Commit(); last {
			d.Finish()
		}
		for _, name := range v.outputs {
			written[name] = append(written[name], millracetest.Records(d, topic{Name: name})...)
		}
		return nil
	}
}

func (s series) embedded(t *testing.T) runner {
	cfg := local.Config{
		StateDir: t.TempDir(), Partitions: 2, CheckpointEvery: 20 * time.Millisecond, DropUnclaimedState: s.drops, Logger: slog.New(slog.DiscardHandler),
	}
	return func(v *version, input map[string][]record, last bool, written map[string][]record) error {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var mu sync.Mutex
		var bindings []local.Binding
		inboxes := make([]local.Inbox[record], len(v.inputs))
		for i, name := range v.inputs {
			bindings = append(bindings, local.FromRecords(v.topic(name), &inboxes[i]))
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(v.outputs))) {
			bindings = append(bindings, local.ToRecords(topic{Name: name}, local.FuncSink(func(_ context.Context, r record) error {
				mu.Lock()
				defer mu.Unlock()
				written[name] = append(written[name], r)
				return nil
			})))
		}
		app, err := local.New(v.Topology, cfg, bindings...)
		if err != nil {
			return err
		}
		acks := make([]local.Ack, len(v.inputs))
		for i, name := range v.inputs {
			if acks[i], err = inboxes[i].Send(ctx, input[name]...); err != nil {
				return err
			}
			if last {
				inboxes[i].End()
			}
		}
		if last {
			return app.Run(ctx)
		}
		result := make(chan error, 1)
		go func() { result <- app.Run(ctx) }()
		for _, ack := range acks {
			err = cmp.Or(err, ack.Wait(ctx))
		}
		stop()
		return cmp.Or(<-result, err)
	}
}

func (s series) brokered(t *testing.T, c *kafkatest.Cluster) runner {
	cfg := kafka.Config{
		Brokers: c.Brokers, Application: c.Name("app"), StateDir: t.TempDir(), CommitEvery: 10 * time.Millisecond, DropUnclaimedState: s.drops,
		SessionTimeout: time.Minute, ConnectTimeout: time.Minute, StopTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
	}
	made := map[string]bool{}
	return func(v *version, input map[string][]record, last bool, written map[string][]record) error {
		for _, name := range slices.Concat(v.inputs, v.outputs) {
			if !made[name] {
				made[name] = true
				c.Topic(name, partitions)
			}
		}
		var sent []*kgo.Record
		for name, records := range input {
			for _, r := range records {
				sent = append(sent, toKafka(c.Name(name), r))
			}
		}
		c.Produce(sent...)
		cfg.Bounded = last
		app, err := kafka.New(v.Topology, cfg)
		if err != nil {
			return err
		}
		ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
		defer stop()
		result := make(chan error, 1)
		go func() { result <- app.Run(ctx) }()
		if !last {
			c.Await("the input to be read", func() bool { return app.Stats().Read >= int64(len(sent)) || len(result) > 0 })
			if len(result) == 0 {
				c.Must(app.StopWithSavepoint(ctx, t.TempDir()+"/savepoint"))
			}
			return <-result
		}
		err = <-result
		for _, name := range v.outputs {
			written[name] = fromKafka(c.Read(c.Name(name)))
		}
		return err
	}
}

func toKafka(topic string, r record) *kgo.Record {
	sent := &kgo.Record{Topic: topic, Key: []byte(r.Key), Partition: kafkatest.Partition([]byte(r.Key), partitions), Timestamp: r.Time}
	if v, ok := r.Value.Get(); ok {
		sent.Value = binary.BigEndian.AppendUint64(nil, uint64(v))
	}
	return sent
}

func fromKafka(read []*kgo.Record) (records []record) {
	for _, r := range read {
		next := record{Key: string(r.Key)}
		if r.Value != nil {
			next.Value = millrace.Some(int64(binary.BigEndian.Uint64(r.Value)))
		}
		records = append(records, next)
	}
	return records
}

func TestSeriesOfEdits(t *testing.T) {
	t.Parallel()
	for _, s := range allSeries() {
		t.Run(s.name+" in the driver", func(t *testing.T) { s.check(t, "", s.inDriver(t)) })
		t.Run(s.name+" embedded", func(t *testing.T) {
			t.Parallel()
			s.check(t, "", s.embedded(t))
		})
		if s.onKafka || *scale > 4 {
			t.Run(s.name+" on Kafka", func(t *testing.T) {
				t.Parallel()
				c := kafkatest.New(t)
				s.check(t, c.Name(""), s.brokered(t, c))
			})
		}
	}
}
