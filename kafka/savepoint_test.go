package kafka_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestASavepointUnderLoadIsAConsistentCut(t *testing.T) {
	r := newRig(t)
	in, out, again := r.topic("in", 3), r.topic("out", 1), r.topic("again", 1)
	finish := r.load(in, 30)
	a, b := r.start(summingShuffled(in, out), r.config()), r.start(summingShuffled(in, out), r.config())
	for _, app := range []*instance{a, b} {
		app.awaitStats("work", func(s kafka.Stats) bool { return s.Active == 3 && s.Written > 0 })
	}
	savepoint := filepath.Join(t.TempDir(), "savepoint")
	r.Must(a.Savepoint(t.Context(), savepoint))
	if err := b.Savepoint(t.Context(), savepoint); err == nil || !strings.Contains(err.Error(), "already holds a savepoint") {
		t.Errorf("got %v", err)
	}
	rounds := finish()
	r.send(in, ones(30, 30)...)
	r.awaitTable(out, each(30, rounds+1))
	r.checkCounting(out)

	// Had a record been in flight, or counted before its offset, a total would be off.
	cfg := r.config()
	cfg.Application, cfg.FromSavepoint, cfg.Partitions = r.Name("next"), savepoint, 5
	next := r.start(summingShuffled(in, again), cfg)
	r.awaitTable(again, each(30, rounds+1))
	if next.stop(); next.Stats().Read >= 30*(rounds+1) {
		t.Errorf("it read all the input again: %+v", next.Stats())
	}
	cfg.Application, cfg.StateDir = r.Name("app"), t.TempDir()
	r.start(summingShuffled(in, again), cfg).fails("has run before", "new Application")
}

func TestOpenWindowsMoveToKafkaAndBack(t *testing.T) {
	r := newRig(t)
	in, out, dir := r.topic("in", 2), r.topic("out", 1), t.TempDir()
	a, b := keyIn(0, 2), keyIn(1, 2)
	at := func(millis int64) time.Time { return time.UnixMilli(epoch + millis) }
	d := millracetest.New(t, windowing(in, out, inPlace), millracetest.Config{Partitions: 3, Now: time.Now()})
	for _, e := range []event{{a, 1, 10}, {a, 1, 110}, {b, 10, 120}} {
		millracetest.InputOf(d, in).Put(e.key, e.value, at(e.at))
	}
	d.Savepoint(filepath.Join(dir, "there"))

	cfg := r.config()
	cfg.FromSavepoint, cfg.ResumeAt = filepath.Join(dir, "there"), map[string]millrace.Resume{in.Name: millrace.FromStart}
	r.send(in, event{a, 7, 20}, event{a, 1, 130}, event{a, 1, 350}, event{b, 10, 210})
	app := r.start(windowing(in, out, inPlace), cfg)
	r.awaitLines(out, "late=7", a+"@100=2", b+"@100=10")
	r.Must(app.StopWithSavepoint(t.Context(), filepath.Join(dir, "back")))
	r.Must(app.wait())
	r.awaitLines(out, "late=7", a+"@100=2", b+"@100=10")

	d = millracetest.New(t, windowing(in, out, inPlace), millracetest.Config{
		FromSavepoint: filepath.Join(dir, "back"), SourcePartitions: map[string]int{in.Name: 2}, Now: time.Now(),
	})
	millracetest.InputOf(d, in).Partition(1).Put(b, 10, at(220))
	d.Finish()
	got := map[string]int64{}
	for _, record := range millracetest.Records(d, out) {
		got[record.Key] += record.Value.Value
	}
	if want := map[string]int64{b + "@200": 20, a + "@300": 1}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	// The order to stop does not bind a later run.
	r.send(in, event{b, 1, 400})
	r.start(windowing(in, out, inPlace), cfg)
	r.awaitLines(out, "late=7", a+"@100=2", b+"@100=10", b+"@200=10")
}

func TestASavepointOfClosedInputIsRefused(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	cfg.FromSavepoint = filepath.Join(t.TempDir(), "savepoint")
	r.start(windowing(in, out, nil), cfg).fails("there is no savepoint")
	d := millracetest.New(t, windowing(in, out, nil), millracetest.Config{})
	d.Finish()
	d.Savepoint(cfg.FromSavepoint)
	r.start(windowing(in, out, nil), cfg).fails("after its input had ended")
}

func TestASavepointThatIsGivenUpLetsTheApplicationGoOn(t *testing.T) {
	r := newRig(t)
	in, out, dir := r.topic("in", 2), r.topic("out", 1), t.TempDir()
	release, entered := make(chan struct{}), make(chan struct{}, 1)
	peeking := func(f func(string, int64)) *millrace.Topology {
		t := millrace.NewTopology()
		millrace.Reduce(millrace.Read(t, in), store{Name: "sums", NoCache: true}, add).Updates().Peek(f).Write(out)
		return t
	}
	blocking := peeking(func(string, int64) {
		select {
		case entered <- struct{}{}:
		default:
		}
		<-release
	})
	a, b := r.start(peeking(func(string, int64) {}), r.config()), r.start(blocking, r.config())
	a.awaitActive(1)
	b.awaitActive(1)
	r.send(in, ones(10, 10)...)
	<-entered
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := a.StopWithSavepoint(ctx, dir); err == nil {
		t.Error("it was taken while a task was blocked")
	}
	close(release)
	r.send(in, ones(10, 10)...)
	r.awaitTable(out, each(10, 2))
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("it left %v", entries)
	}
}

func TestASavepointWaitsForAGlobalTableToLoad(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, rates, out := r.topic("in", 1), r.topic("rates", 1), r.topic("out", 1)
	r.send(rates, event{"a", 10, 0})
	r.send(in, event{"a", 1, 0})
	topology := millrace.NewTopology()
	joined := millrace.JoinGlobal(shuffled(millrace.Read(topology, in)), millrace.ReadGlobalTable(topology, rates, store{Name: "rates"}),
		func(key string, _ int64) string { return key }, add)
	millrace.Reduce(joined, store{Name: "sums"}, add).Write(out)
	heal := r.stall(rates, 0)
	app := r.start(topology, r.config())
	app.awaitStats("a record in the shuffle", func(s kafka.Stats) bool { return s.Active == 2 && s.Read == 1 })
	time.AfterFunc(time.Second, heal)
	r.Must(app.Savepoint(t.Context(), t.TempDir()))
	r.awaitLines(out, "a=11")
}

func TestAnInterruptedStartFromASavepointMustBeRepeated(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 1), r.topic("out", 1)
	r.Produce(&kgo.Record{Topic: r.topic("app-progress", 1, "cleanup.policy=compact").Name, Key: []byte("catalog"), Value: []byte("\x01d" + `{"origin":"/saved"}`)})
	r.start(summing(in, out), r.config()).fails("interrupted", "/saved", "FromSavepoint")
}
