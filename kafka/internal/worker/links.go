package worker

import (
	"slices"
	"sync/atomic"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// sending is a stage task's end of its links.
type sending struct {
	batches  map[[2]int]*task.Packet // by link and destination
	shuffles map[int]*shuffleWriter  // by link
	local    []plan.Link             // to other stages of the replica

	remote     []*remoteChannel
	peers      []*progress.Cell // the alignment state of the other sources of its group
	alignments [][]int64
	version    int64 // of the progress log, when it last read those

	due   bool // it has something new to process
	woken atomic.Bool
}

// Acquire implements [task.Transport]. Send is done with a batch when it returns.
func (t *stageTask) Acquire(link, to int) *task.Packet {
	key := [2]int{link, to}
	if t.batches[key] == nil {
		t.batches[key] = new(task.Packet)
	}
	return t.batches[key]
}

// Send implements [task.Transport].
func (t *stageTask) Send(id, to int, batch *task.Packet) {
	r, s := t.r, t.r.env
	l := &s.Plan.NamedLinks[id]
	switch next := r.task(l.To.ID); {
	case l.Route == graph.Shuffle && (t.stop.Done() || batch.First() == nil):
		batch.Discard() // The progress log has its watermarks.
	case l.Route == graph.Shuffle:
		r.Produced, r.shuffled = true, true
		t.shuffles[id].write(to, batch)
	case l.Route == graph.Forward && to != r.Partition:
		if m := batch.First(); m != nil {
			task.Abort(s.Reshuffles.Report(s.Session.Context(), s.Plan.Origins[m.Origin], m.Offset, s.Plan.TaskCounts[l.To.ID]))
		}
	case next == nil || !next.stop.Running():
		batch.Discard() // It is for another subtopology's copy of a global table, or it is empty.
	case t.inRun:
		next.Take(next.clock(), batch)
	default:
		if err := next.run(func() { next.Receive(batch) }); err != nil {
			task.Abort(err)
		}
	}
}

// flushLocal passes what the stage task has made on to the rest of the subtopology.
func (t *stageTask) flushLocal() error {
	for _, l := range t.local {
		to := 0
		if l.Route == graph.Forward {
			to = t.r.Partition
		}
		if err := t.FlushTo(l.ID, to); err != nil {
			return err
		}
	}
	return nil
}

// resumeLinks sets the stage task up to send and to receive. ends are those of the
// repartition topics that it writes to.
func (t *stageTask) resumeLinks(ends map[admin.TopicPartition]int64) {
	r, s := t.r, t.r.env
	t.batches, t.shuffles, t.version = map[[2]int]*task.Packet{}, map[int]*shuffleWriter{}, -1
	for _, l := range s.Plan.NamedLinks {
		if l.From == t.stage {
			t.sendOn(l, ends)
		}
		if l.To == t.stage && l.Route != graph.Replicated {
			t.followProgress(l)
		}
	}
	if t.stage.Global() || !slices.ContainsFunc(t.stage.Inputs, func(in *graph.Input) bool { return in.Watermarked }) {
		t.others, t.peers = task.RemoteTasks{}, nil
		return
	}
	r.FollowsProgress = r.FollowsProgress || len(t.peers) > 0
	r.Fields.Track(plan.AlignmentName(t.stage, r.Partition), t.AppendAlignment)
}

func (t *stageTask) sendOn(l plan.Link, ends map[admin.TopicPartition]int64) {
	if l.Route == graph.Shuffle {
		t.shuffles[l.ID] = t.newShuffleWriter(l, ends)
	} else if t.r.task(l.To.ID) != nil {
		t.local = append(t.local, l)
		t.SetSynchronous(l.ID)
	}
	if l.Route != graph.Replicated {
		t.reportProgress(l)
	}
}
