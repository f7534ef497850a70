package worker

import (
	"slices"
	"sync/atomic"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/queue"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// sending is a stage task's end of its links.
type sending struct {
	batches map[[2]int]*task.Packet // by link and destination
	packers map[int]*task.Packer
	pool    txn.RecordPool

	generation uint64 // of the group when it became active

	local      []plan.Link      // to other stages of the replica
	remote     []remoteChannel  // from tasks that send it no records
	peers      []*progress.Cell // the alignment state of the other sources of its group
	alignments [][]int64

	due   bool // it has something new to process
	woken atomic.Bool
}

// A remoteChannel is one sender's, whose watermark comes through the progress log.
type remoteChannel struct {
	link, channel, from int
	*progress.Cell
}

// chunkBytes is the least room that a chunk may be given.
const chunkBytes = 128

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
	case l.Route == graph.Shuffle && t.stop.Done():
		batch.Discard() // It has sent its end before, and nobody may be left to read it.
	case l.Route == graph.Shuffle:
		r.Produced = true
		packer, lazy := t.packers[id], !r.Dirty && batch.First() == nil
		packer.Pack(t.Task, batch, func(chunk []byte) {
			t.sendChunk(admin.TopicPartition{Topic: l.Topic, Partition: int32(to)}, chunk, packer.Limit, lazy)
		})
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

// resumeLinks sets the stage task up to send and to receive.
func (t *stageTask) resumeLinks() {
	r, s := t.r, t.r.env
	t.batches, t.packers, t.pool = map[[2]int]*task.Packet{}, map[int]*task.Packer{}, s.Producer.OutputPool()
	as, _ := s.Group.Current()
	t.generation = uint64(max(as.Generation, 0))
	for _, l := range s.Plan.NamedLinks {
		if l.From == t.stage {
			t.sendOn(l)
		}
		if l.To == t.stage {
			t.receiveOn(l)
		}
	}
	if t.stage.Global() || !slices.ContainsFunc(t.stage.Inputs, func(in *graph.Input) bool { return in.Watermarked }) {
		t.others, t.peers = task.RemoteTasks{}, nil
		return
	}
	r.FollowsProgress = r.FollowsProgress || len(t.peers) > 0
	r.Fields.Track(plan.AlignmentName(t.stage, r.Partition), t.AppendAlignment)
}

func (t *stageTask) sendOn(l plan.Link) {
	r := t.r
	if l.Route == graph.Shuffle {
		t.packers[l.ID] = &task.Packer{Format: l.Format, Limit: max(r.env.Plan.Topics[l.Topic].MaxRecord()-queue.ChunkKeyBytes, chunkBytes)}
		return
	}
	if r.task(l.To.ID) != nil {
		t.local = append(t.local, l)
		t.SetSynchronous(l.ID)
	}
	if l.Route == graph.Replicated {
		return
	}
	for channel, name := range l.ChannelNames {
		r.Fields.Track(progress.Name("sent", name, r.Partition), func(dst []int64) []int64 { return t.AppendProgress(dst, l.ID, channel) })
	}
}

func (t *stageTask) receiveOn(l plan.Link) {
	r, s := t.r, t.r.env
	for channel, name := range l.ChannelNames {
		switch l.Route {
		case graph.Replicated:
		case graph.Shuffle:
			// A sender says only what has changed, so the receiver has to remember.
			if l.Format.Unpaired {
				name += "~unpaired"
			}
			name := progress.Name("heard", name, r.Partition)
			t.RestoreChannel(l.ID, channel, s.Progress.Get(name))
			r.Fields.Track(name, func(dst []int64) []int64 { return t.SaveChannel(dst, l.ID, channel) })
		default:
			for from := range s.Plan.TaskCounts[l.From.ID] {
				if from != r.Partition {
					t.remote = append(t.remote, remoteChannel{l.ID, channel, from, s.Progress.Cell(progress.Name("sent", name, from))})
				}
			}
			r.FollowsProgress = r.FollowsProgress || slices.ContainsFunc(l.From.Inputs, func(in *graph.Input) bool { return in.Watermarked })
		}
	}
}

// readRemoteProgress takes the other tasks' watermarks from the progress log. It is all
// committed, so no abort can take it back.
func (t *stageTask) readRemoteProgress() {
	t.r.env.Progress.View(func() {
		changed := false
		for _, d := range t.remote {
			changed = t.ReceiveProgress(d.link, d.channel, d.from, d.Numbers) || changed
		}
		t.alignments = t.alignments[:0]
		for _, c := range t.peers {
			t.alignments = append(t.alignments, c.Numbers)
		}
		t.due = t.others.Update(t.alignments) || changed || t.due
	})
}

// sendChunk writes a chunk in as many parts of a size as it takes.
func (t *stageTask) sendChunk(to admin.TopicPartition, chunk []byte, size int, lazy bool) {
	key := queue.ChunkKey{Lazy: lazy, Sender: uint64(t.r.Partition), Generation: t.generation, Parts: uint64((len(chunk) + size - 1) / size)}
	var scratch [queue.ChunkKeyBytes]byte
	for part := range slices.Chunk(chunk, size) {
		t.pool.Send(t.r.env.Session.Context(), t.pool.Record(to, key.Append(scratch[:0]), part, t.r.Now))
		key.Part++
	}
}
