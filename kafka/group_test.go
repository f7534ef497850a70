package kafka_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/kafka"
)

func TestARestartGoesOnFromItsCheckpoint(t *testing.T) {
	backends(t, func(t *testing.T, backend millrace.Backend) {
		r := newRig(t)
		in, out, cfg := r.topic("in", 3), r.topic("out", 2), r.config()
		cfg.Backend = backend
		for round, replayed := range []int64{0, 0, 20} {
			if replayed > 0 {
				r.Must(os.RemoveAll(cfg.StateDir))
			}
			r.send(in, ones(100, 20)...)
			app := r.start(summingShuffled(in, out), cfg)
			r.awaitTable(out, each(20, 5*int64(round+1)))
			app.stop()
			if got := app.Stats(); got.Read != 100 || got.Written != 100 || got.Replayed < replayed || replayed == 0 && got.Replayed > 0 {
				t.Errorf("round %d: %+v", round, got)
			}
		}
		r.checkCounting(out)
	})
}

func TestKeyedInputNeedsNoRepartitionTopic(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 3), r.topic("out", 2)
	r.send(in, ones(100, 20)...)
	r.start(summing(in, out), r.config())
	r.awaitTable(out, each(20, 5))
	topics, err := r.Admin.ListTopics(t.Context())
	r.Must(err)
	var internal []string
	for _, name := range topics.Names() {
		if rest, ok := strings.CutPrefix(name, r.Name("app-")); ok {
			internal = append(internal, rest)
		}
	}
	if got := strings.Join(internal, " "); got != "progress sums-changelog" {
		t.Errorf("the internal topics are %s", got)
	}
}

func TestScalingOutAndInNeitherAbortsNorReloads(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 6), r.topic("out", 2)
	finish := r.load(in, 30)
	a := r.start(summingShuffled(in, out), r.config())
	a.awaitActive(12)
	b, c := r.start(summingShuffled(in, out), r.config()), r.start(summingShuffled(in, out), r.config())
	for _, app := range []*instance{a, b, c} {
		app.awaitActive(4)
	}
	if got := a.Stats(); got.Replayed > 0 {
		t.Errorf("the first instance reloaded tasks: %+v", got)
	}
	b.stop()
	a.awaitActive(6)
	r.awaitTable(out, each(30, finish()))
	r.checkCounting(out)
	for _, app := range []*instance{a, b, c} {
		if got := app.Stats(); got.Aborts > 0 {
			t.Errorf("an instance aborted: %+v", got)
		}
	}
}

func TestATaskWarmsUpBeforeItMoves(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 4), r.topic("out", 1)
	config := func() kafka.Config {
		cfg := r.config()
		cfg.AcceptableLag, cfg.MaxWarmups = 10, 1
		return cfg
	}
	r.send(in, ones(400, 400)...)
	a := r.start(summing(in, out), config())
	r.awaitTable(out, each(400, 1))
	b := r.start(summing(in, out), config())
	b.awaitActive(2)
	a.awaitActive(2)
	_, assignments, _ := strings.Cut(b.logged(), "tasks assigned")
	if first, _, _ := strings.Cut(assignments, "\n"); !strings.Contains(first, "active=0 standby=1") {
		t.Errorf("its first assignment was %s", first)
	}
	r.send(in, ones(400, 400)...)
	r.awaitTable(out, each(400, 2))
}

func TestAStandbyTakesOverFromACrash(t *testing.T) {
	backends(t, func(t *testing.T, backend millrace.Backend) {
		r := newRig(t)
		in, out := r.topic("in", 4), r.topic("out", 2)
		start := func() *instance {
			cfg := r.config()
			cfg.Standbys, cfg.Backend = 1, backend
			return r.start(summing(in, out), cfg)
		}
		a, b := start(), start()
		finish := r.load(in, 30)
		b.awaitStats("standbys that follow", func(s kafka.Stats) bool { return s.Active == 2 && s.Standby == 2 && s.Replayed > 100 })
		a.kill()
		b.awaitActive(4)
		r.awaitTable(out, each(30, finish()))
		r.checkCounting(out)
	})
}

func TestAStopDoesNotWaitForAMemberThatHasDied(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	cfg.SessionTimeout = never
	dead := r.start(summing(in, out), cfg)
	dead.awaitActive(2)
	dead.crash()
	// A stop would time out before the join did.
	cfg = r.config()
	cfg.ClientOptions = []kgo.Opt{kgo.RebalanceTimeout(never)}
	joiner := r.start(summing(in, out), cfg)
	r.Await("its join", func() bool { return len(r.Members(cfg.Application)) == 2 })
	joiner.stop()
}

func TestAZombieIsFenced(t *testing.T) {
	r := newRig(t)
	in, out, shared := r.topic("in", 2), r.topic("out", 2), t.TempDir()
	start := func(session time.Duration) *instance {
		cfg := r.config()
		cfg.Checkpoints, cfg.CheckpointEvery, cfg.SessionTimeout = shared, 1, session
		return r.start(summingShuffled(in, out), cfg)
	}
	a := start(2 * time.Second) // Should it time out before it is frozen, it only joins again.
	finish := r.load(in, 10)
	a.awaitStats("commits", func(s kafka.Stats) bool { return s.Written > 50 && s.Checkpoints > 2 })
	a.Freeze()
	aborts := a.Stats().Aborts
	b := start(time.Minute)
	b.awaitStats("the takeover", func(s kafka.Stats) bool { return s.Active == 4 && s.Written > 50 && s.Checkpoints > 2 })
	a.Thaw()
	a.awaitStats("the zombie to abort", func(s kafka.Stats) bool { return s.Aborts > aborts })
	rounds := finish()
	r.awaitTable(out, each(10, rounds))
	a.stop()
	b.stop()

	start(time.Minute)
	r.send(in, ones(10, 10)...)
	r.awaitTable(out, each(10, rounds+1))
	r.checkCounting(out)
}

func TestAStaticMemberKeepsItsTasksThroughARestart(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 4), r.topic("out", 1), r.config()
	cfg.InstanceID, cfg.SessionTimeout = "first", never
	a := r.start(summing(in, out), cfg)
	a.awaitActive(4)
	b := r.start(summing(in, out), r.config())
	a.awaitActive(2)
	b.awaitActive(2)
	r.send(in, ones(40, 40)...)
	r.awaitTable(out, each(40, 1))
	a.stop()
	r.send(in, ones(40, 40)...)
	a = r.start(summing(in, out), cfg)
	r.awaitTable(out, each(40, 2))
	if a.Stats().Replayed+b.Stats().Replayed > 0 || strings.Contains(b.logged(), "active=4") {
		t.Errorf("the tasks moved: %+v\n%s", b.Stats(), b.logged())
	}
}

func TestARollingUpgradeCanAddAStore(t *testing.T) {
	r := newRig(t)
	in, out, counts := r.topic("in", 2), r.topic("out", 1), r.topic("counts", 1)
	upgraded := func() *millrace.Topology {
		t := millrace.NewTopology()
		events := millrace.Read(t, in)
		millrace.Reduce(shuffled(events), store{Name: "added"}, add).Write(counts)
		t.NoBackfill("added")
		millrace.Reduce(shuffled(events), store{Name: "sums", NoCache: true}, add).Write(out)
		return t
	}
	finish := r.load(in, 10)
	configs := []kafka.Config{r.config(), r.config()}
	var apps []*instance
	for _, cfg := range configs {
		apps = append(apps, r.start(summingShuffled(in, out), cfg))
	}
	for _, app := range apps {
		app.awaitStats("a share of the work", func(s kafka.Stats) bool { return s.Active == 2 && s.Written > 0 })
	}
	for i, cfg := range configs {
		apps[i].stop()
		apps[i] = r.start(upgraded(), cfg)
		r.Await("it to join", func() bool { return strings.Contains(apps[i].logged(), "tasks assigned") })
	}
	r.Await("the new store's output", func() bool { return len(r.table(counts)) == 10 })
	r.awaitTable(out, each(10, finish()))
	r.checkCounting(out)
}

func TestAtLeastOnceLosesNothingInACrash(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	cfg.AtLeastOnce = true
	finish := r.load(in, 10)
	a := r.start(summingShuffled(in, out), cfg)
	a.awaitStats("commits", func(s kafka.Stats) bool { return s.Written > 50 })
	a.crash()
	r.start(summingShuffled(in, out), cfg)
	rounds := finish()
	r.Await("every total", func() bool {
		totals := r.table(out)
		for key := range each(10, 0) {
			if totals[key] < rounds {
				return false
			}
		}
		return true
	})
	if r.Read(out.Name)[0].Attrs.IsTransactional() {
		t.Error("the output was written in a transaction")
	}
}
