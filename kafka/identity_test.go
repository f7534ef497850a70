package kafka_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/kafka"
)

func (r *rig) deleteTopic(name string) {
	_, err := r.Admin.DeleteTopic(r.t.Context(), name)
	r.Must(err)
	r.awaitGone(name)
	r.Forget(name)
}

// remake deletes a topic, and makes another of its name.
func (r *rig) remake(name string, settings ...string) {
	r.deleteTopic(r.Name(name))
	r.topic(name, 1, settings...)
}

func (r *rig) setOffset(group, topic string, offset int64, metadata string) {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, At: offset, LeaderEpoch: -1, Metadata: metadata})
	r.Must(r.Admin.CommitAllOffsets(r.t.Context(), group, offsets))
}

func (r *rig) deleteGroup(cfg kafka.Config) {
	_, err := r.Admin.DeleteGroup(r.t.Context(), cfg.Application)
	r.Must(err)
}

func TestALostInternalTopicIsRefusedUntilAReset(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		topic string
		harm  func(*rig, kafka.Config)
	}{
		"a deleted shuffle":   {"app-sums-repartition", func(r *rig, _ kafka.Config) { r.deleteTopic(r.Name("app-sums-repartition")) }},
		"a shuffle made anew": {"app-sums-repartition", func(r *rig, _ kafka.Config) { r.remake("app-sums-repartition") }},
		"deleted progress":    {"app-progress", func(r *rig, _ kafka.Config) { r.deleteTopic(r.Name("app-progress")) }},
		"emptied progress":    {"app-progress", func(r *rig, _ kafka.Config) { r.behead(r.Name("app-progress"), -1) }},
		"beheaded progress":   {"app-progress", func(r *rig, _ kafka.Config) { r.behead(r.Name("app-progress"), 3) }},
		"deleted progress and offsets": {"app-progress", func(r *rig, cfg kafka.Config) {
			r.deleteTopic(r.Name("app-progress"))
			r.deleteGroup(cfg)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
			r.send(in, ones(5, 1)...)
			r.sumUp(summingShuffled(in, out), cfg, out, each(1, 5))
			test.harm(r, cfg)
			r.send(in, ones(5, 1)...)
			for range 2 {
				r.start(summingShuffled(in, out), cfg).fails(r.Name(test.topic), "has been deleted", "millrace reset")
			}
			r.reset(cfg)
			again := r.topic("again", 1)
			r.sumUp(summingShuffled(in, again), cfg, again, each(1, 10))
			r.checkCounting(again)
		})
	}
}

func TestATopicThatIsDeletedUnderARunningInstanceStopsIt(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"in", "app-sums-changelog", "app-sums-repartition", "app-progress"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			in, out := r.topic("in", 1), r.topic("out", 1)
			r.send(in, ones(5, 1)...)
			app := r.start(summingShuffled(in, out), r.config())
			r.awaitTable(out, each(1, 5))
			r.deleteTopic(r.Name(name))
			app.fails(r.Name(name))
		})
	}
}

func TestAResetWithNoMetadataLeavesNoStateBehind(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, event{"a", 1, 0})
	r.sumUp(summing(in, out), cfg, out, map[string]int64{"a": 1})
	r.deleteTopic(r.Name("app-progress"))
	log := r.Name("app-sums-changelog")
	if _, err := kafka.Reset(t.Context(), cfg, kafka.ResetOptions{Confirm: true}); err == nil || !strings.Contains(err.Error(), log) {
		t.Fatalf("got %v", err)
	}
	r.deleteTopic(log)
	r.reset(cfg)
	r.start(summing(in, out), cfg)
	r.awaitLines(out, "a=1", "a=1")
}

func TestTheOffsetsOfAShuffleCannotBeMoved(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, event{"a", 1, 0})
	r.sumUp(summingShuffled(in, out), cfg, out, map[string]int64{"a": 1})
	r.setOffset(cfg.Application, r.Name("app-sums-repartition"), 0, "")
	r.send(in, event{"a", 10, 0})
	r.start(summingShuffled(in, out), cfg)
	r.awaitLines(out, "a=1", "a=11")
}

func TestAnOffsetBeyondTheEndStaysRefusedWhenTheInputGrows(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, ones(2, 1)...)
	r.sumUp(summing(in, out), cfg, out, each(1, 2))
	r.setOffset(cfg.Application, in.Name, 5, "") // as if the brokers had lost three records
	for range 2 {
		r.start(summing(in, out), cfg).fails(in.Name, "cut back to offset 2", "SkipGaps")
		r.send(in, ones(4, 1)...)
	}
	skipping := cfg
	skipping.SkipGaps = true
	r.sumUp(summing(in, out), skipping, out, each(1, 10))
	r.send(in, ones(1, 1)...)
	r.sumUp(summing(in, out), cfg, out, each(1, 11))
}

func TestAnInputThatComesBackAsAnotherTopicIsReadFromItsStart(t *testing.T) {
	r := newRig(t)
	in, other, out, cfg := r.topic("in", 1), r.topic("other", 1), r.topic("out", 1), r.config()
	cfg.DropUnclaimedState = true
	copying := func(from topic) *millrace.Topology {
		t := millrace.NewTopology()
		millrace.Read(t, from).Write(out)
		return t
	}
	r.send(in, event{"a", 1, 0})
	r.sumUp(copying(in), cfg, out, map[string]int64{"a": 1})
	r.send(other, event{"a", 2, 0})
	r.sumUp(copying(other), cfg, out, map[string]int64{"a": 2})
	r.remake("in")
	r.send(in, event{"b", 3, 0}, event{"c", 4, 0})
	r.start(copying(in), cfg)
	r.Await("the last record", func() bool { return r.table(out)["c"] == 4 })
	r.awaitLines(out, "a=1", "a=2", "b=3", "c=4")
}

func TestRecordsDeletedFromAPartitionThatWasAddedDuringAStop(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	r.send(in, event{"a", 1, 0})
	r.sumUp(summingShuffled(in, out), cfg, out, map[string]int64{"a": 1})
	r.grow(in, 2)
	r.sendTo(in, 1, event{"a", 10, 0}, event{"a", 100, 0})
	var offsets kadm.Offsets
	offsets.AddOffset(in.Name, 1, 1, -1)
	deleted, err := r.Admin.DeleteRecords(t.Context(), offsets)
	r.Must(errors.Join(err, deleted.Error()))
	r.start(summingShuffled(in, out), cfg).fails("partition 1: offsets 0 to 0 were deleted", "SkipGaps")
	cfg.SkipGaps = true
	r.sumUp(summingShuffled(in, out), cfg, out, map[string]int64{"a": 101})
}
