package kafka_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

// holdOpen writes an event in a transaction that stays open until abort is called.
func (r *rig) holdOpen(to topic, e event) (abort func()) {
	client := r.Client(kgo.TransactionalID(r.Name("stranger-"+to.Name)), kgo.TransactionTimeout(10*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	r.Must(client.BeginTransaction())
	r.Must(client.ProduceSync(r.t.Context(), r.record(to, e)).FirstErr())
	return func() { r.Must(client.EndTransaction(r.t.Context(), kgo.TryAbort)) }
}

// sumUp runs an instance until it has written some totals, and stops it.
func (r *rig) sumUp(topology *millrace.Topology, cfg kafka.Config, out topic, want map[string]int64) {
	r.t.Helper()
	app := r.start(topology, cfg)
	r.awaitTable(out, want)
	app.stop()
}

func (r *rig) setPolicy(name, policy string) {
	altered, err := r.Admin.AlterTopicConfigs(r.t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: &policy}}, name)
	r.Must(err)
	r.Must(altered[0].Err)
	r.Await("the policy of "+name, func() bool {
		described, _ := r.Admin.DescribeTopicConfigs(r.t.Context(), name)
		for _, resource := range described {
			for _, setting := range resource.Configs {
				if setting.Key == "cleanup.policy" {
					return setting.MaybeValue() == policy
				}
			}
		}
		return false
	})
}

// behead deletes the records of a compacted topic's first partition before an
// offset, or all of them for -1, as a spell under the wrong policy would.
func (r *rig) behead(name string, offset int64) {
	r.Await("the transactions in "+name+" to end", func() bool {
		ends, _ := r.Admin.ListEndOffsets(r.t.Context(), name)
		stable, _ := r.Admin.ListCommittedOffsets(r.t.Context(), name)
		return ends[name][0].Offset == stable[name][0].Offset
	})
	r.setPolicy(name, "delete")
	var offsets kadm.Offsets
	offsets.AddOffset(name, 0, offset, -1)
	r.Await("the deletion", func() bool {
		deleted, err := r.Admin.DeleteRecords(r.t.Context(), offsets)
		return errors.Join(err, deleted.Error()) == nil
	})
	r.setPolicy(name, "compact")
}

func (r *rig) reset(cfg kafka.Config) {
	r.t.Helper()
	r.Await("the group to empty", func() bool { return len(r.Members(cfg.Application)) == 0 })
	_, err := kafka.Reset(r.t.Context(), cfg, kafka.ResetOptions{Confirm: true})
	r.Must(err)
	r.awaitGone(cfg.Application + "-progress")
}

func (r *rig) awaitGone(name string) {
	r.Await("topic "+name+" to go", func() bool {
		topics, err := r.Admin.ListTopics(r.t.Context())
		return err == nil && !topics.Has(name)
	})
}

// lag returns that of all an instance's inputs.
func (i *instance) lag() (offsets int64) {
	for _, task := range job.HostOf(i.App).Report().Tasks {
		for _, in := range task.Inputs {
			offsets += in.Lag
		}
	}
	return offsets
}

func TestABackfillReadsBeyondAnOpenTransaction(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	cfg.Bounded, cfg.StallAfter = true, time.Second
	r.send(in, ones(10, 1)...)
	abort := r.holdOpen(in, event{"k0", 5000, 0})
	r.send(in, ones(1000, 1)...)
	app := r.start(summing(in, out), cfg)
	r.Await("the lag and its cause", func() bool {
		return app.over() || app.lag() == 1001 && strings.Contains(app.logged(), "a transaction is open")
	})
	abort()
	if r.Must(app.wait()); r.table(out)["k0"] != 1010 {
		t.Errorf("got %v", r.table(out))
	}
}

func TestAJoinWaitsForRowsBehindAnOpenTransaction(t *testing.T) {
	t.Parallel()
	for _, global := range []bool{false, true} {
		t.Run(map[bool]string{false: "partitioned", true: "global"}[global], func(t *testing.T) {
			r := newRig(t)
			rows, asks, out := r.topic("rows", 1), r.topic("asks", 1), r.topic("out", 1)
			abort := r.holdOpen(rows, event{"a", 5000, 0})
			r.send(rows, event{"a", 7, 1})
			r.send(asks, event{"a", 0, 2})
			app := r.start(lookingUp(rows, asks, out, global), r.config())
			app.awaitActive(1)
			time.Sleep(time.Second) // It would have joined by now, had it not waited.
			abort()
			r.awaitLines(out, "a=7")
		})
	}
}

// lookingUp answers each ask with its key's row, or 0.
func lookingUp(rows, asks, out topic, global bool) *millrace.Topology {
	t := millrace.NewTopology()
	row := func(_ string, _ int64, row millrace.Optional[int64]) int64 { return row.Value }
	if global {
		key := func(key string, _ int64) millrace.Optional[string] { return millrace.Some(key) }
		millrace.LeftJoinGlobal(millrace.Read(t, asks), millrace.ReadGlobalTable(t, rows, store{Name: "rows"}), key, row).Write(out)
	} else {
		millrace.LeftJoinTable(millrace.Read(t, asks), millrace.ReadTable(t, rows, store{Name: "rows"}), row).Write(out)
	}
	return t
}

func TestAnEmptiedChangelogIsRestoredFromACheckpointOrRefused(t *testing.T) {
	backends(t, func(t *testing.T, backend millrace.Backend) {
		r := newRig(t)
		in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
		cfg.Backend = backend
		r.send(in, event{"a", 7, 0})
		r.sumUp(summing(in, out), cfg, out, map[string]int64{"a": 7})
		r.behead(r.Name("app-sums-changelog"), -1)
		r.send(in, event{"a", 1, 0})

		elsewhere, otherBackend := r.config(), cfg
		if otherBackend.Backend = millrace.LSM; backend == millrace.LSM {
			otherBackend.Backend = millrace.Memory
		}
		for _, cfg := range []kafka.Config{elsewhere, elsewhere} {
			r.start(summing(in, out), cfg).fails("app-sums-changelog/0 have been deleted", `store "sums"`, "StateDir", "millrace reset")
		}
		app := r.start(summing(in, out), cfg)
		r.awaitLines(out, "a=7", "a=8")
		app.stop()
		r.send(in, event{"a", 1, 0})
		app = r.start(summing(in, out), otherBackend)
		r.awaitLines(out, "a=7", "a=8", "a=9")

		// The warning's remedy gives the state a whole changelog again.
		elsewhere.Application, elsewhere.StateDir, elsewhere.FromSavepoint = r.Name("next"), t.TempDir(), t.TempDir()
		if r.Must(app.StopWithSavepoint(t.Context(), elsewhere.FromSavepoint)); !strings.Contains(app.logged(), "take a savepoint") {
			t.Error("it did not warn")
		}
		r.Must(app.wait())
		r.send(in, event{"a", 1, 0})
		r.start(summing(in, out), elsewhere)
		r.awaitLines(out, "a=7", "a=8", "a=9", "a=10")
	})
}

func TestAChangelogThatHasLostSomeRowsIsRefused(t *testing.T) {
	r := newRig(t)
	in, out, old := r.topic("in", 1), r.topic("out", 1), r.config()
	log, want := r.Name("app-sums-changelog"), map[string]int64{}
	for i, cfg := range []kafka.Config{old, r.config(), r.config()} {
		key := string(rune('a' + i))
		want[key] = 1
		r.send(in, event{key, 1, 0})
		r.sumUp(summing(in, out), cfg, out, want)
	}
	r.behead(log, r.Read(log)[2].Offset)
	r.send(in, event{"a", 1, 0}, event{"b", 1, 0})
	r.start(summing(in, out), r.config()).fails(log, "there is none")
	r.start(summing(in, out), old).fails(log, "the records after that have been deleted", "millrace reset")
	r.reset(old)
	r.start(summing(in, out), old)
	r.awaitTable(out, map[string]int64{"a": 2, "b": 2, "c": 1})
}

// Unlike Apache Kafka, the fake moves a partition's start to the first batch that it keeps.
func TestAStartThatCompactionHasMovedIsNoLoss(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out := r.topic("in", 1, "cleanup.policy=compact"), r.topic("out", 1)
	for total := range int64(3) {
		r.send(in, event{"a", 1, 0})
		r.sumUp(summing(in, out), r.config(), out, map[string]int64{"a": total + 1})
	}
	r.send(in, event{"a", 500, 0})
	r.send(in, event{"a", 10, 0})
	r.send(in, event{"b", 1, 0})
	r.Fake.Compact()
	if r.Fake.PartitionInfo(r.Name("app-sums-changelog"), 0).LogStartOffset == 0 || r.Fake.PartitionInfo(in.Name, 0).LogStartOffset != 4 {
		t.Fatal("the starts have not moved")
	}
	r.start(summing(in, out), r.config())
	r.awaitTable(out, map[string]int64{"a": 13, "b": 1})
}

func TestAnEmptiedChangelogIsRestoredFromTheSharedCheckpoints(t *testing.T) {
	r := newRig(t)
	in, out, shared := r.topic("in", 1), r.topic("out", 1), t.TempDir()
	for total := range int64(3) {
		cfg := r.config()
		cfg.Checkpoints = shared
		r.send(in, event{"a", 1, 0})
		r.sumUp(summing(in, out), cfg, out, map[string]int64{"a": total + 1})
		r.behead(r.Name("app-sums-changelog"), -1)
	}
}

func TestACheckpointBeyondTheEndOfItsChangelogIsRefused(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, event{"a", 1, 0})
	r.sumUp(summing(in, out), cfg, out, map[string]int64{"a": 1})
	dir := filepath.Join(cfg.StateDir, "checkpoints", "sums-0")
	log := checkpoint.Open(checkpoint.Dir(dir))
	m, err := log.Latest(t.Context())
	r.Must(err)
	m.ID, m.Inputs[0].Position = m.ID+1, "50" // as if the brokers had lost the rest
	r.Must(log.Publish(t.Context(), m))
	for range 2 {
		r.start(summing(in, out), cfg).fails("had come to 50", "delete the checkpoints")
	}
	r.Must(os.RemoveAll(dir))
	r.send(in, event{"a", 1, 0})
	r.sumUp(summing(in, out), cfg, out, map[string]int64{"a": 2})
}

func TestAStandbyCountsWhatLiesBehindAnOpenTransactionAsLag(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 1), r.topic("out", 1)
	var apps []*instance
	for range 2 {
		cfg := r.config()
		cfg.Standbys = 1
		apps = append(apps, r.start(summing(in, out), cfg))
		apps[0].awaitActive(1)
	}
	apps[1].awaitStats("a standby", func(s kafka.Stats) bool { return s.Standby == 1 })
	lags := func() bool {
		return slices.ContainsFunc(job.HostOf(apps[1].App).Report().Tasks, func(t job.TaskReport) bool { return t.Restore.Total-t.Restore.Done > 10 })
	}
	log := topic{Name: r.Name("app-sums-changelog")}
	r.partitions[log.Name] = 1
	abort := r.holdOpen(log, event{"a", 5000, 0})
	r.send(in, ones(10, 10)...)
	r.Await("the lag", lags)
	abort()
	r.Await("the lag to go", func() bool { return !lags() })
}
