package kafka_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

func TestMistakesInTheConfigAreReportedTogether(t *testing.T) {
	topology := summing(topic{Name: "in"}, topic{Name: "out"})
	_, err := kafka.New(topology, kafka.Config{Application: "my app", Standbys: -1, Reshuffle: []string{"inn"}})
	for _, want := range []string{"Brokers is empty", `Application is "my app"`, "StateDir is empty", "Standbys is negative", `Reshuffle has "inn"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAValueThatCannotCrossAShuffleIsRefused(t *testing.T) {
	topology := millrace.NewTopology()
	calls := millrace.Map(shuffled(millrace.Read(topology, topic{Name: "in"})), func(_ string, v int64) func() int64 { return func() int64 { return v } })
	millrace.Count(calls, store{Name: "counts"})
	_, err := kafka.New(topology, kafka.Config{Brokers: []string{"127.0.0.1:1"}, Application: "app", StateDir: "state"})
	if err == nil || !strings.Contains(err.Error(), "failure_test.go") || !strings.Contains(err.Error(), "cannot be encoded") {
		t.Errorf("got %v", err)
	}
}

func TestAnUnreachableBroker(t *testing.T) {
	r := newRig(t)
	// It takes connections, and hangs up.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.Must(err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	cfg := r.config()
	cfg.Brokers, cfg.ConnectTimeout = []string{listener.Addr().String()}, 300*time.Millisecond
	r.start(summing(topic{Name: "in"}, topic{Name: "out"}), cfg).fails("no broker of "+cfg.Brokers[0], "check Brokers")
}

func TestMissingTopics(t *testing.T) {
	r := newRig(t)
	in, out := topic{Name: r.Name("in")}, topic{Name: r.Name("out")}
	r.start(summing(in, out), r.config()).fails(in.Name+`" does not exist`, out.Name+`" does not exist`, "kafka-topics.sh --create")
}

func joining(left, right, out topic) *millrace.Topology {
	t := millrace.NewTopology()
	table := millrace.ReadTable(t, right, store{Name: "rows"})
	millrace.JoinTable(millrace.Read(t, left), table, add).Write(out)
	return t
}

func TestReshuffleJoinsMismatchedPartitionCounts(t *testing.T) {
	r := newRig(t)
	left, right, out, cfg := r.topic("left", 2), r.topic("right", 3), r.topic("out", 1), r.config()
	r.send(right, event{"a", 10, 0}, event{"b", 20, 0})
	r.send(left, event{"a", 1, 1}, event{"b", 2, 1})
	cfg.Reshuffle = []string{right.Name}
	r.start(joining(left, right, out), cfg)
	r.awaitLines(out, "a=11", "b=22")
}

func TestOutputIsPartitionedAsJavaDoes(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 1), r.topic("out", 12)
	want := map[string]int32{"": 9, "k": 8, "go": 7, "oak": 10, "pizza": 5, "lighthouse": 8}
	for key := range want {
		record := r.record(in, event{key, 1, 7})
		record.Headers = []kgo.RecordHeader{{Key: "trace", Value: []byte(key)}}
		r.Produce(record)
	}
	r.start(summingShuffled(in, out), r.config())
	r.Await("the output", func() bool { return len(r.Read(out.Name)) == len(want) })
	for _, record := range r.Read(out.Name) {
		if record.Partition != want[string(record.Key)] || record.Timestamp.UnixMilli() != epoch+7 || len(record.Headers) != 1 || string(record.Headers[0].Value) != string(record.Key) {
			t.Errorf("%+v", record)
		}
	}
}

func (r *rig) grow(in topic, partitions int) {
	grown, err := r.Admin.UpdatePartitions(r.t.Context(), partitions, in.Name)
	r.Must(errors.Join(err, grown.Error()))
	r.partitions[in.Name] = partitions
	defer r.Forget(in.Name)
	r.Await("the new partitions", func() bool {
		ends, err := r.Admin.ListEndOffsets(r.t.Context(), in.Name)
		return err == nil && ends.Error() == nil && len(ends[in.Name]) == partitions
	})
}

func TestMorePartitionsBeforeAShuffleAreTakenUp(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 4), r.topic("out", 1)
	r.send(in, ones(40, 40)...)
	r.start(summingShuffled(in, out), r.config())
	r.start(summingShuffled(in, out), r.config())
	r.awaitTable(out, each(40, 1))
	r.grow(in, 6)
	r.send(in, ones(40, 40)...)
	r.awaitTable(out, each(40, 2))
	r.checkCounting(out)
}

func TestInputThatWasDeletedUnread(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, ones(2, 1)...)
	app := r.start(summing(in, out), cfg)
	r.awaitTable(out, each(1, 2))
	app.stop()
	r.send(in, ones(5, 1)...)
	var offsets kadm.Offsets
	offsets.AddOffset(in.Name, 0, 5, -1)
	deleted, err := r.Admin.DeleteRecords(t.Context(), offsets)
	r.Must(errors.Join(err, deleted.Error()))
	r.start(summing(in, out), cfg).fails(in.Name, "partition 0: offsets 2 to 4 were deleted", "SkipGaps")

	cfg.SkipGaps = true
	app = r.start(summing(in, out), cfg)
	if r.awaitTable(out, each(1, 4)); app.Stats().Skipped != 3 {
		t.Errorf("%+v", app.Stats())
	}
}

func TestInputThatIsDeletedUnreadWhileRunning(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out := r.topic("in", 1), r.topic("out", 1)
	r.send(in, ones(5, 1)...)
	heal := r.stall(in, 0)
	app := r.start(summing(in, out), r.config())
	app.awaitActive(1)
	r.Must(r.Fake.DeleteRecords(in.Name, 0, 3))
	heal()
	app.fails("offsets 0 to 2 were deleted")
}

// poisoned has a record that cannot be decoded, and one that panics after a write.
func poisoned(r *rig) (topology *millrace.Topology, in, out topic) {
	in, out = r.topic("in", 1), r.topic("out", 1)
	garbled := r.record(in, event{key: "bad"})
	garbled.Value = []byte("\xff!")
	r.Produce(r.record(in, event{"a", 1, 0}), garbled, r.record(in, event{"a", 13, 0}), r.record(in, event{"a", 2, 0}))
	topology = millrace.NewTopology()
	p := millrace.NewProcessor[string](topology)
	sums, results := millrace.UseStore(p, store{Name: "sums"}), millrace.NewKeyedOutput[int64](p)
	scaled := millrace.Map(millrace.Read(topology, in), func(_ string, v int64) int64 { return 10 * v })
	millrace.OnRecord(p, scaled, func(c millrace.Context, key string, v int64) error {
		if sums.Put(c, key, sums.Get(c, key).Value+v); v == 130 {
			panic("unlucky")
		}
		results.Emit(c, key, sums.Get(c, key).Value)
		return nil
	})
	results.Stream().Write(out)
	return topology, in, out
}

func TestAPoisonPillStopsTheInstance(t *testing.T) {
	r := newRig(t)
	topology, in, _ := poisoned(r)
	err := r.start(topology, r.config()).failure("its value cannot be decoded", "DeadLetterTo")
	if e, ok := errors.AsType[*millrace.RecordError](err); !ok || e.Topic != in.Name || e.Partition != "0" || e.Offset != 1 {
		t.Errorf("got %#v", err)
	}
}

func (r *rig) deadLetters(topology *millrace.Topology) (read func() []millrace.DeadLetter) {
	name := r.Topic("dead", 1, "max.message.bytes=4000000")
	topology.DeadLetterTo(millrace.Topic[string, millrace.DeadLetter]{Name: name})
	return func() (letters []millrace.DeadLetter) {
		for _, record := range r.Read(name) {
			var letter millrace.DeadLetter
			r.Must(json.Unmarshal(record.Value, &letter))
			if letters = append(letters, letter); !record.Attrs.IsTransactional() {
				r.t.Error("a dead letter is outside the transaction")
			}
		}
		return letters
	}
}

func TestDeadLettersHaveTheOriginalBytes(t *testing.T) {
	r := newRig(t)
	topology, _, out := poisoned(r)
	read := r.deadLetters(topology)
	app := r.start(topology, r.config())
	r.awaitLines(out, "a=10", "a=160") // A failed call keeps what it had written.
	app.stop()
	var got []string
	for _, letter := range read() {
		got = append(got, string(letter.Key)+"="+string(letter.Value))
	}
	if want := []string{"bad=\xff!", "a=" + string(long(13))}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOutputThatIsTooLargeForItsTopic(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 1), millrace.Topic[string, string]{Name: r.Topic("out", 1)}
	r.send(in, event{"small", 10, 0}, event{"large", 1_500_000, 0}, event{"small", 10, 0})
	topology := millrace.NewTopology()
	millrace.Map(millrace.Read(topology, in), func(_ string, n int64) string { return strings.Repeat("x", int(n)) }).Write(out)
	r.start(topology, r.config()).fails("offset 1", "1500005 bytes", out.Name, "max.message.bytes")
	read := r.deadLetters(topology)
	r.start(topology, r.config())
	r.Await("the rest", func() bool { return len(r.Read(out.Name)) == 2 && len(read()) == 1 })
}

func TestAStateDirectoryHasOneUser(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	app := r.start(summing(in, out), cfg)
	app.awaitActive(1)
	r.start(summing(in, out), cfg).fails(cfg.StateDir, "in use", "of its own")
	app.stop()
	cfg.Application = r.Name("other")
	r.start(summing(in, out), cfg).fails("belongs to application", r.Name("app"))
}

func TestAnInternalTopicWithUnsafeSettingsIsRefused(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 1), r.topic("out", 1)
	r.topic("app-sums-changelog", 1, "cleanup.policy=delete")
	r.start(summing(in, out), r.config()).fails("cleanup.policy=delete", "--add-config cleanup.policy=compact")
}

func TestStateThatTheTopologyHasLostIsRefused(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, event{"a", 1, 0})
	app := r.start(summing(in, out), cfg)
	r.awaitLines(out, "a=1")
	app.stop()

	retyped := millrace.NewTopology()
	millrace.Aggregate(millrace.Read(retyped, in), millrace.Store[string, string]{Name: "sums"}, func(_, text string, _ int64) string { return text })
	r.start(retyped, cfg).fails(`store "sums" does not fit`)
	renamed := millrace.NewTopology()
	millrace.Reduce(millrace.Read(renamed, in), store{Name: "totals"}, add).Write(out)
	r.start(renamed, cfg).fails(`store "sums"`, "DropUnclaimedState")
	cfg.DropUnclaimedState = true
	r.send(in, event{"a", 5, 0})
	app = r.start(renamed, cfg)
	r.awaitLines(out, "a=1", "a=5")
	app.stop()
	r.start(summing(in, out), cfg).fails(`store "sums" was dropped`, "another name")
}

func TestReset(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	neighbour := r.topic("app-2-sums-changelog", 1)
	r.send(in, event{"a", 1, 0})
	app := r.start(summingShuffled(in, out), cfg)
	r.awaitLines(out, "a=1")
	if _, err := kafka.Reset(t.Context(), cfg, kafka.ResetOptions{Confirm: true}); err == nil || !strings.Contains(err.Error(), "stop them all") {
		t.Errorf("got %v", err)
	}
	app.stop()
	name := cfg.Application
	want := []string{"the offsets of consumer group " + name, "topic " + name + "-sums-changelog", "topic " + name + "-sums-repartition", "topic " + name + "-progress"}
	for _, confirm := range []bool{false, true} {
		got, err := kafka.Reset(t.Context(), cfg, kafka.ResetOptions{Confirm: confirm})
		if r.Must(err); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	r.Await("the topics to go", func() bool {
		topics, err := r.Admin.ListTopics(t.Context())
		return err == nil && !topics.Has(name+"-progress") && topics.Has(neighbour.Name)
	})
	r.start(summingShuffled(in, out), cfg)
	r.awaitLines(out, "a=1", "a=1")
}

func TestAClusterThatAnswersButDoesNotWork(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.CoordinatorNotAvailable, Count: -1})
	// On a slow machine, the first answer may itself come too late.
	for cfg.ConnectTimeout = 500 * time.Millisecond; ; cfg.ConnectTimeout *= 2 {
		if app := r.start(summing(in, out), cfg); !strings.Contains(fmt.Sprint(app.wait()), "no broker of") {
			app.fails(fmt.Sprint("was not usable within ", 3*cfg.ConnectTimeout), "advertised.listeners")
			return
		}
	}
}

func TestAShuffledValueThatCannotBeDecodedIsADeadLetter(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out := r.topic("in", 1), r.topic("out", 1)
	r.send(in, event{"a", 1, 0})
	texts := millrace.NewTopology()
	millrace.Count(millrace.Map(shuffled(millrace.Read(texts, in)), func(string, int64) string { return "text" }), store{Name: "sums"})
	heal := r.stall(topic{Name: r.Name("app-sums-repartition")}, 0)
	app := r.start(texts, r.config())
	app.awaitStats("a record in the shuffle", func(s kafka.Stats) bool { return s.Read == 1 })
	app.stop()
	heal()

	r.send(in, event{"a", 5, 0})
	numbers := summingShuffled(in, out)
	numbers.NoBackfill("sums")
	read := r.deadLetters(numbers)
	r.start(numbers, r.config()).fails("still holds records of another type", "saved as string")
	// The first release did not record the types of shuffled records.
	for _, record := range slices.Backward(r.Read(r.Name("app-progress"))) {
		if string(record.Key) == "catalog" {
			r.Produce(&kgo.Record{Topic: record.Topic, Key: record.Key, Value: bytes.Replace(record.Value, []byte(`"lanes":`), []byte(`"unknown":`), 1)})
			break
		}
	}
	r.start(numbers, r.config())
	if r.awaitLines(out, "a=5"); len(read()) != 1 || !strings.Contains(string(read()[0].Value), "text") {
		t.Errorf("got %+v", read())
	}
}

func TestADeletedChangelogIsNoticed(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 1), r.topic("out", 1)
	r.send(in, event{"a", 1, 0})
	app := r.start(summing(in, out), r.config())
	r.awaitLines(out, "a=1")
	app.stop()
	log := r.Name("app-sums-changelog")
	_, err := r.Admin.DeleteTopic(t.Context(), log)
	r.Must(err)
	r.Await("the topic to go", func() bool {
		topics, err := r.Admin.ListTopics(t.Context())
		return err == nil && !topics.Has(log)
	})
	r.start(summing(in, out), r.config()).fails(log+" has been deleted", "millrace reset")
}
