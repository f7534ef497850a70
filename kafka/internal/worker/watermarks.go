package worker

import (
	"math"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A watermark is for every task of the next stage, but a sender may have records for few.
// So it writes one report for all of them in the progress log. A watermark must not overtake
// records, so the report says how far each receiver has to have read before it may take it.

// A report is a sender's list for one channel: its progress, whether that is urgent, and
// then pairs of a partition of the repartition topic and an offset.
type report []int64

// urgent is false if only the wall clock has moved the sender, so that the receiver
// need not hurry to commit either.
func (r report) urgent() bool { return len(r) > task.ProgressNumbers && r[task.ProgressNumbers] == 1 }

// from returns the position from which the report holds in a partition.
func (r report) from(partition int) int64 {
	for i := task.ProgressNumbers + 1; i+1 < len(r) && r[i] <= int64(partition); i += 2 {
		if r[i] == int64(partition) {
			return r[i+1]
		}
	}
	return 0
}

// progressName returns the progress log's name for something that a task has for a channel.
func progressName(kind string, l plan.Link, channel, partition int) string {
	name := l.ChannelNames[channel]
	if l.Format != nil && l.Format.Unpaired {
		name += "~unpaired"
	}
	return progress.Name(kind, name, partition)
}

// reportProgress has each commit record the reports of a link that the stage task sends on.
func (t *stageTask) reportProgress(l plan.Link) {
	r, shuffle := t.r, t.shuffles[l.ID]
	for i, channel := range l.Channels {
		name := progressName("sent", l, i, r.Partition)
		last := report(r.env.Progress.Get(name))
		r.Fields.Track(name, func(dst []int64) []int64 {
			start, urgent := len(dst), r.Dirty
			dst = t.AppendProgress(dst, l.ID, channel.Index, last)
			if slices.Equal(dst[start:], last[:min(len(last), task.ProgressNumbers)]) {
				urgent = last.urgent()
			}
			if dst = append(dst, 0); urgent {
				dst[len(dst)-1] = 1
			}
			if last = append(last[:0], dst[start:]...); shuffle != nil {
				dst = shuffle.appendUnread(dst)
			}
			return dst
		})
	}
}

// A remoteChannel is one that a stage task receives on, with its senders' reports.
type remoteChannel struct {
	link, channel int
	topic         string           // empty unless it is shuffled
	reports       []*progress.Cell // by sender; nil for a source in the same replica
	committed     *progress.Cell   // the task's position in the topic, as its senders know it
	holding       [][]int64        // scratch: those that hold
	awaited       int64            // the position from which another will
}

// followProgress has the stage task read the reports of a link that it receives on.
func (t *stageTask) followProgress(l plan.Link) {
	r, s := t.r, t.r.env
	senders := s.Plan.TaskCounts[l.From.ID]
	for i, channel := range l.Channels {
		c := &remoteChannel{link: l.ID, channel: channel.Index, topic: l.Topic, reports: make([]*progress.Cell, senders), holding: make([][]int64, senders)}
		for from := range senders {
			// A stage of this replica that has finished does not run again, unless it is a source.
			if l.Route == graph.Shuffle || from != r.Partition || len(l.From.Inputs) == 0 {
				c.reports[from] = s.Progress.Cell(progressName("sent", l, i, from))
			}
		}
		if t.remote = append(t.remote, c); l.Route == graph.Shuffle {
			c.committed = s.Progress.Cell(progress.PositionName(admin.TopicPartition{Topic: l.Topic, Partition: int32(r.Partition)}))
			name := progressName("heard", l, i, r.Partition)
			t.RestoreChannel(l.ID, c.channel, s.Progress.Get(name))
			r.Fields.Track(name, func(dst []int64) []int64 { return t.SaveChannel(dst, l.ID, c.channel) })
		}
	}
	r.FollowsProgress = r.FollowsProgress || l.Route == graph.Shuffle || len(l.From.Inputs) == 0 || slices.ContainsFunc(l.From.Inputs, func(in *graph.Input) bool { return in.Watermarked })
}

// readRemoteProgress takes the other tasks' watermarks from the progress log. It is all
// committed, so no abort can take it back.
func (t *stageTask) readRemoteProgress() {
	log := t.r.env.Progress
	if log.Version() == t.version && !slices.ContainsFunc(t.remote, func(c *remoteChannel) bool { return t.position(c) >= c.awaited }) {
		return
	}
	log.View(func() {
		t.version = log.Version()
		for _, c := range t.remote {
			t.readReports(c)
		}
		t.alignments = t.alignments[:0]
		for _, c := range t.peers {
			t.alignments = append(t.alignments, c.Numbers)
		}
		t.due = t.others.Update(t.alignments) || t.due
	})
}

func (t *stageTask) readReports(c *remoteChannel) {
	position := t.position(c)
	// Reports leave out what has been committed, which may have been by a successor.
	if c.committed != nil && position < c.committed.Position() {
		c.awaited = c.committed.Position()
		return
	}
	c.awaited = math.MaxInt64
	for sender, cell := range c.reports {
		if c.holding[sender] = nil; cell == nil {
			continue
		}
		if from := report(cell.Numbers).from(t.r.Partition); position >= from {
			c.holding[sender] = cell.Numbers
		} else {
			c.awaited = min(c.awaited, from)
		}
	}
	t.ReceiveProgress(c.link, c.channel, c.holding, func(sender int) {
		t.due, t.r.Dirty = true, t.r.Dirty || c.topic != "" && report(c.holding[sender]).urgent()
	})
}

// position returns how far the stage task has had a channel's records.
func (t *stageTask) position(c *remoteChannel) int64 {
	if c.topic == "" {
		return math.MaxInt64 - 1 // None is ever on its way, whatever a former shuffle's report says.
	}
	return t.reader.Position(c.topic)
}
