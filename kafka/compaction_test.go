package kafka_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/millracetest"
)

// compacted makes a topic that is compacted as soon as a broker will.
func (r *rig) compacted(retention string) topic {
	return r.topic("rows", 1, "cleanup.policy=compact", "delete.retention.ms="+retention, "segment.ms=50", "min.cleanable.dirty.ratio=0")
}

func present() int64 { return time.Now().UnixMilli() - epoch }

// compactAway returns once a topic has no record that matches. It keeps writing a row
// of 0, since a broker compacts only segments that it has closed.
func (r *rig) compactAway(in topic, matches func(*kgo.Record) bool) {
	r.Await("compaction", func() bool {
		if r.send(in, event{"filler", 0, present()}); r.Fake != nil {
			r.Fake.Compact()
		} else {
			time.Sleep(time.Second)
		}
		return !slices.ContainsFunc(r.Read(in.Name), matches)
	})
}

// The applications share one input, since a real broker takes half a minute to compact it.
func TestDeletesThatWereCompactedAwayDuringAStop(t *testing.T) {
	r := newRig(t)
	rows, asks := r.compacted("500"), r.topic("asks", 1)
	r.send(rows, event{"stays", 1, 0}, event{"gone", 10, 0}, event{"changes", 100, 0})
	r.send(asks, event{"gone", 0, 1})

	type application struct {
		topology      func() *millrace.Topology
		cfg           kafka.Config
		out           topic
		before, after map[string]int64
	}
	apps := map[string]*application{}
	for _, name := range []string{"join", "global", "total", "saved", "shuffled", "skipping"} {
		a := &application{cfg: r.config(), out: r.topic(name+"-out", 1), before: map[string]int64{"gone": 10}, after: map[string]int64{"stays": 1, "gone": 0, "changes": 200}}
		a.cfg.Application, a.topology = r.Name(name), func() *millrace.Topology { return lookingUp(rows, asks, a.out, name == "global") }
		switch name {
		case "total":
			a.topology = func() *millrace.Topology { return totalling(rows, a.out) }
			a.cfg.Backend, a.before, a.after = millrace.LSM, map[string]int64{"all": 111}, map[string]int64{"all": 201}
		case "shuffled", "skipping":
			a.cfg.Reshuffle = []string{rows.Name}
		}
		apps[name] = a
		app := r.start(a.topology(), a.cfg)
		if r.awaitTable(a.out, a.before); name == "saved" {
			a.cfg.Application, a.cfg.StateDir, a.cfg.FromSavepoint = r.Name("restored"), t.TempDir(), t.TempDir()
			r.Must(app.Savepoint(t.Context(), a.cfg.FromSavepoint))
		}
		app.stop()
	}

	r.sendDelete(rows, "gone", present())
	r.send(rows, event{"changes", 200, present()})
	r.compactAway(rows, func(record *kgo.Record) bool { return string(record.Key) == "gone" })
	r.send(asks, event{"stays", 0, present()}, event{"gone", 0, present()}, event{"changes", 0, present()})

	for _, name := range []string{"shuffled", "shuffled", "skipping"} {
		r.start(apps[name].topology(), apps[name].cfg).fails(rows.Name, `store "rows" may keep deleted rows`, "repartition topic", "millrace reset", "SkipGaps")
	}
	r.reset(apps["shuffled"].cfg)
	apps["skipping"].cfg.SkipGaps, apps["skipping"].after["gone"] = true, 10
	for _, a := range apps {
		r.start(a.topology(), a.cfg)
	}
	for _, a := range apps {
		r.awaitTable(a.out, a.after)
	}
}

func TestDeletesThatAreCompactedAwayUnderARunningInstance(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	rows, out := r.compacted("500"), r.topic("out", 1)
	r.send(rows, event{"stays", 1, 0})
	r.send(rows, ones(2500, 2500)...) // more than a task compares at once
	app := r.start(totalling(rows, out), r.config())
	r.awaitTable(out, map[string]int64{"all": 2501})
	stall := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: rows.Name, Err: kerr.RequestTimedOut, Count: -1})
	r.Await("the stall", func() bool { return stall.Hits() > 0 })
	var tombstones []*kgo.Record
	for _, e := range ones(2500, 2500) {
		tombstone := r.record(rows, e)
		tombstone.Value, tombstones = nil, append(tombstones, tombstone)
	}
	r.Produce(tombstones...)
	r.send(rows, event{"new", 10, 0})
	time.Sleep(time.Second) // longer than the tombstones are kept
	r.Fake.Compact()
	stall.Remove()
	if r.awaitTable(out, map[string]int64{"all": 11}); !strings.Contains(app.logged(), "has to be checked") {
		t.Error("the tombstones were read after all")
	}
}

func TestGapsThatHideNoDeleteAreNotRefused(t *testing.T) {
	t.Parallel()
	for name, retention := range map[string]string{"aborted records": "1", "compaction during a short stop": "86400000"} {
		t.Run(name, func(t *testing.T) {
			r := rigOn(t, kafkatest.NewFake)
			rows, out, cfg := r.compacted(retention), r.topic("out", 1), r.config()
			cfg.Reshuffle = []string{rows.Name}
			r.send(rows, event{"a", 1, 0})
			r.sumUp(totalling(rows, out), cfg, out, map[string]int64{"all": 1})
			r.holdOpen(rows, event{"b", 5000, 0})()
			r.send(rows, event{"b", 500, 0}, event{"b", 10, 0})
			if r.send(rows, event{"c", 100, 0}); retention != "1" {
				r.Fake.Compact()
			}
			r.start(totalling(rows, out), cfg)
			r.awaitTable(out, map[string]int64{"all": 111})
		})
	}
}

// A row that the topic never had would pass for one that has been deleted.
func TestATableWithRowsFromElsewhereIsNotComparedWithItsTopic(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	rows, asks, out, cfg := r.compacted("500"), r.topic("asks", 1), r.topic("out", 1), r.config()
	d := millracetest.New(t, lookingUp(rows, asks, out, false), millracetest.Config{})
	millracetest.InputOf(d, rows).Put("saved", 7, time.UnixMilli(epoch))
	cfg.FromSavepoint, cfg.ResumeAt = t.TempDir(), resumeAt{rows.Name: millrace.FromStart, asks.Name: millrace.FromStart}
	d.Savepoint(cfg.FromSavepoint)
	r.send(rows, event{"stays", 1, 0}, event{"gone", 10, 0})
	r.send(asks, event{"gone", 0, 1})
	r.sumUp(lookingUp(rows, asks, out, false), cfg, out, map[string]int64{"gone": 10})

	r.sendDelete(rows, "gone", present())
	r.compactAway(rows, func(record *kgo.Record) bool { return string(record.Key) == "gone" })
	r.send(asks, event{"saved", 0, present()})
	r.start(lookingUp(rows, asks, out, false), cfg).fails("may keep deleted rows", "rows from a savepoint", "SkipGaps")
	cfg.SkipGaps = true
	r.sumUp(lookingUp(rows, asks, out, false), cfg, out, map[string]int64{"gone": 10, "saved": 7})
}
