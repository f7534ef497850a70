package upgrade

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

// TestMain lets more tests run at once than there are cores, since those on Kafka mostly wait.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6")
	debug.SetGCPercent(400) // Clients and fake brokers make much garbage on a small heap.
	os.Exit(m.Run())
}

func TestUpgradesOnKafka(t *testing.T) {
	testSeeds(t, 6, func(t *testing.T, s scenario) job {
		c := kafkatest.New(t)
		j := &brokered{scenario: s, Cluster: c, t: t, cfg: kafka.Config{
			Brokers: c.Brokers, Application: c.Name("app"), StateDir: t.TempDir(), CommitEvery: 10 * time.Millisecond,
			SessionTimeout: time.Minute, ConnectTimeout: time.Minute, StopTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
		}}
		made := map[string]bool{}
		for _, n := range slices.Concat(s.before, s.after) {
			for name, needed := range map[string]bool{n.name(): n.isSource(), n.output(): n.written} {
				if needed && !made[name] {
					made[name] = true
					c.Topic(name, partitions)
				}
			}
		}
		return j
	})
}

const partitions = 2

// A brokered job runs on Kafka. By its seed, it is stopped with records on their way,
// or with a savepoint, which a new application may then start from.
type brokered struct {
	scenario
	*kafkatest.Cluster
	t   *testing.T
	cfg kafka.Config
}

func (j *brokered) send(d design, first bool) (sent int64) {
	for _, n := range d {
		if !n.isSource() {
			continue
		}
		var records []*kgo.Record
		for _, r := range j.half(n, first) {
			records = append(records, toKafka(j.Name(n.name()), r))
		}
		j.Produce(records...)
		sent += int64(len(records))
	}
	return sent
}

func (j *brokered) runHalf(d design) {
	sent := j.send(d, true)
	app, err := kafka.New(d.build(j.Name("")), j.cfg)
	j.Must(err)
	ctx, stop := context.WithCancel(j.t.Context())
	defer stop()
	result := make(chan error, 1)
	go func() { result <- app.Run(ctx) }()
	j.Await("the first half to be read", func() bool { return app.Stats().Read >= sent || len(result) > 0 })
	savepoint := filepath.Join(j.t.TempDir(), "savepoint")
	if j.seed%3 != 0 {
		j.Must(app.StopWithSavepoint(ctx, savepoint))
	}
	stop()
	j.Must(<-result)
	if j.seed%3 == 1 {
		j.cfg.Application, j.cfg.StateDir, j.cfg.FromSavepoint = j.Name("next"), j.t.TempDir(), savepoint
	}
	j.send(d, false)
	j.send(slices.DeleteFunc(slices.Clone(j.after), func(n node) bool { return d.index(n.id) >= 0 }), false)
}

func (j *brokered) finish(d design, dropUnclaimed bool) error {
	j.cfg.Bounded, j.cfg.DropUnclaimedState = true, dropUnclaimed
	app, err := kafka.New(d.build(j.Name("")), j.cfg)
	j.Must(err)
	ctx, cancel := context.WithTimeout(j.t.Context(), 2*time.Minute)
	defer cancel()
	if err = app.Run(ctx); err == nil && !app.Stats().Finished {
		j.t.Fatalf("it has not finished:\n%v", app.Status())
	}
	return err
}

func (j *brokered) table(output string) rows { return tableOf(fromKafka(j.Read(j.Name(output)))) }
