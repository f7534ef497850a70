package kafka_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/kafka"
)

type (
	inCents struct{ Cents int64 }
	inTotal struct{ Total int64 }
)

// keeping sums its input in the one field of a stored T.
func keeping[T any](in, out topic, field func(*T) *int64) *millrace.Topology {
	t := millrace.NewTopology()
	sums := millrace.Aggregate(millrace.Read(t, in), millrace.Store[string, T]{Name: "sums"}, func(_ string, sum T, v int64) T {
		*field(&sum) += v
		return sum
	})
	millrace.Map(sums.Updates(), func(_ string, sum T) int64 { return *field(&sum) }).Write(out)
	return t
}

// shuffling sums its input, which crosses a shuffle in the one field of a T.
func shuffling[T any](in, out topic, field func(*T) *int64) *millrace.Topology {
	t := millrace.NewTopology()
	wrapped := millrace.Map(millrace.Read(t, in), func(_ string, v int64) (wrapped T) {
		*field(&wrapped) = v
		return wrapped
	})
	rekeyed := millrace.Rekey(wrapped, func(key string, _ T) string { return key })
	millrace.Aggregate(rekeyed, store{Name: "sums"}, func(_ string, sum int64, v T) int64 { return sum + *field(&v) }).Write(out)
	return t
}

func centsField(v *inCents) *int64 { return &v.Cents }
func totalField(v *inTotal) *int64 { return &v.Total }

func TestAStoredFieldGoesOnlyWithConsentAndStaysGone(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, event{"a", 100, 0}, event{"b", 7, 0})
	app := r.start(keeping(in, out, centsField), cfg)
	r.awaitTable(out, map[string]int64{"a": 100, "b": 7})
	app.stop()

	r.start(keeping(in, out, totalField), cfg).fails(`store "sums"`, "the field Cents of its value is gone", `millrace.DropFields[kafka_test.inTotal](topology, "Cents")`)
	dropping := keeping(in, out, totalField)
	millrace.DropFields[inTotal](dropping, "Cents")
	app = r.start(dropping, cfg)
	r.send(in, event{"a", 5, 1})
	r.awaitTable(out, map[string]int64{"a": 5, "b": 7})
	app.stop()

	// The consent is no longer needed, and b's row in the changelog still has its Cents.
	savepoint := filepath.Join(t.TempDir(), "savepoint")
	app = r.start(keeping(in, out, totalField), cfg)
	app.awaitActive(1)
	r.Must(app.StopWithSavepoint(t.Context(), savepoint))
	r.Must(app.wait())
	back := keeping(in, out, centsField)
	millrace.DropFields[inCents](back, "Total")
	r.start(back, cfg).fails("the field Cents of its value was dropped and is back", "cbor:")
	next := r.config()
	next.Application, next.FromSavepoint = r.Name("next"), savepoint
	r.start(back, next).fails("the field Cents of its value was dropped and is back")

	// A start from the savepoint rewrites the rows, after which the name is free.
	app = r.start(keeping(in, out, totalField), next)
	app.awaitActive(1)
	app.stop()
	r.start(back, next)
	r.send(in, event{"b", 1, 2})
	r.awaitTable(out, map[string]int64{"a": 5, "b": 1})
}

func TestShuffledRecordsKeepTheirFields(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, event{"a", 100, 0})
	app := r.start(shuffling(in, out, centsField), cfg)
	r.awaitTable(out, map[string]int64{"a": 100})
	app.stop()
	// A second copy of the order waits in the shuffle.
	for _, chunk := range r.Read(cfg.Application + "-sums-repartition") {
		r.Produce(&kgo.Record{Topic: chunk.Topic, Value: chunk.Value})
	}

	r.start(shuffling(in, out, totalField), cfg).fails("sums-repartition still holds records", "the field Cents of its value is gone", "stop it with a savepoint")
	app = r.start(shuffling(in, out, centsField), cfg)
	app.awaitStats("its tasks", func(s kafka.Stats) bool { return s.Active == 2 })
	r.Must(app.StopWithSavepoint(t.Context(), filepath.Join(t.TempDir(), "savepoint")))
	r.Must(app.wait())
	r.start(shuffling(in, out, totalField), cfg)
	r.send(in, event{"a", 5, 1})
	r.awaitTable(out, map[string]int64{"a": 205})
}

func TestInstancesWithOtherFieldsDoNotShareTasks(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 2), r.topic("out", 1)
	r.start(keeping(in, out, centsField), r.config()).awaitActive(2)
	changed := keeping(in, out, totalField)
	millrace.DropFields[inTotal](changed, "Cents")
	app := r.start(changed, r.config())
	r.Await("it to wait", func() bool { return strings.Contains(app.logged(), "leader runs another topology") })
}
