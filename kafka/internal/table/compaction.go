package table

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// Compaction removes a tombstone delete.retention.ms after it has removed the row.
// A table that has read the row, and then falls behind for that long, never hears of
// the delete. The sign of that is a gap in the offsets that it has yet to read.
//
// A task looks for such gaps before it starts. If there are any, it deletes the rows
// whose keys the topic no longer has. One that meets a gap later starts again.

// A Guard knows which gaps in one partition of a table could hide a delete.
type Guard struct {
	// All that was written before complete has been processed. It becomes next.at
	// once the position reaches next.end.
	complete  time.Time
	retention time.Duration // of tombstones since then; zero if it is not known
	next      struct {
		at  time.Time
		end int64
	}
	Saved []int64 // complete and retention, as the progress log is to have them

	// The gaps before checked have been dealt with, and these tombstones were still there.
	checked    int64
	tombstones []int64

	// While the table has rows to delete, its position stays at From, before the gaps.
	Held bool
	From int64
}

// shortRetention is too little to count on for even a first reading of a table.
const shortRetention = time.Minute

// overdue keeps a tenth in hand for clocks that differ.
func (g *Guard) overdue() bool { return time.Since(g.complete) > g.retention/10*9 }

// endangers reports whether a delete could be missed if the offsets [from, to) are gone.
func (g *Guard) endangers(from, to int64) bool {
	i, _ := slices.BinarySearch(g.tombstones, from)
	return i < len(g.tombstones) && g.tombstones[i] < to || to > g.checked && g.overdue()
}

// NoteEnd takes where the partition ended at a time, and the position in it. It reports
// whether Saved has changed, and has to be committed.
func (g *Guard) NoteEnd(topic admin.Topic, position, end int64, at time.Time) bool {
	if position < g.next.end {
		return false
	}
	g.complete, g.retention = g.next.at, topic.Duration("delete.retention.ms", 0)
	g.next.at, g.next.end = at, end
	// The progress log hears of it only now and then, so that an idle application hardly writes.
	if g.retention > 0 && g.complete.Sub(time.UnixMilli(g.Saved[0])) > max(g.retention/10, time.Second) {
		g.Saved = g.Numbers()
		return topic.Compacted()
	}
	return false
}

// CheckGap takes offsets that a consumer was not given, and ends the session if they
// could hide a delete. Aborted records are no loss.
func (g *Guard) CheckGap(ctx context.Context, c *admin.Cluster, tp admin.TopicPartition, from, to int64) error {
	if from >= to || !g.endangers(from, to) {
		return nil
	}
	dangerous := false
	_, err := c.FindGaps(ctx, tp, from, to, func(from, to int64) { dangerous = dangerous || g.endangers(from, to) })
	if err == nil && dangerous {
		err = admin.Retriable(fmt.Errorf("compaction may have removed deletes from %v before they were read, so its table has to be checked", tp))
	}
	return err
}

// Numbers returns up to when the partition has been processed, and how long it has kept tombstones since.
func (g *Guard) Numbers() []int64 {
	return []int64{g.complete.UnixMilli(), g.retention.Milliseconds()}
}

// guardTables finds the guards, and what the tables have to delete.
func (c *checker) guardTables() error {
	for _, t := range c.Plan.TableInputs() {
		if !slices.Contains(c.id.Stages, t.Stage) {
			continue
		}
		tps := slices.DeleteFunc(c.Plan.Reads(t.Stage, c.id.Partition), func(tp admin.TopicPartition) bool { return tp.Topic != t.Topic })
		var missed []admin.TopicPartition
		for _, tp := range tps {
			gaps, err := c.guardPartition(t, tp)
			if err != nil {
				return err
			}
			if gaps {
				missed = append(missed, tp)
			}
		}
		if len(missed) > 0 {
			if err := c.planReconciliation(t, tps, missed[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

// guardPartition reports whether deletes may be missing from what is left to read.
func (c *checker) guardPartition(t plan.TableInput, tp admin.TopicPartition) (missed bool, err error) {
	name := c.Plan.InputName(tp, t.Global, c.id)
	g := &Guard{complete: time.UnixMilli(0), retention: c.Plan.Topics[tp.Topic].Duration("delete.retention.ms", 0)}
	g.next.at, g.next.end, c.Guards[tp] = c.from.Listed, c.from.Ends[tp], g
	position, _ := c.ResumeOffset(name, tp, t.Global, c.from.Committed[tp])
	unread := position == 0 && c.Progress.Position(name) == 0
	switch saved := c.Progress.Get(progress.CompleteName(name)); {
	case unread || position >= c.from.Ends[tp]:
		g.complete = c.from.Listed
	case len(saved) == 2:
		g.complete, g.retention = time.UnixMilli(saved[0]), min(g.retention, time.Duration(saved[1])*time.Millisecond)
	case c.from.Metadata.Starts[tp.Topic].Offsets != nil: // Its rows were loaded after that.
		g.complete = time.UnixMilli(c.from.Metadata.Starts[tp.Topic].Time)
	}
	g.Saved = g.Numbers()
	if g.From = position; !g.overdue() && g.retention >= shortRetention {
		return false, nil
	}
	if g.checked = c.from.Ends[tp]; c.Settings.Bounded {
		g.checked = min(g.checked, c.from.Metadata.Ends[tp.String()])
	}
	// Deleted offsets are for the input to refuse.
	first := max(position, c.from.Starts[tp])
	gaps := max(position, c.from.Deleted[tp]) < min(first, g.checked)
	g.tombstones, err = c.Cluster.FindGaps(c.ctx, tp, first, g.checked, func(int64, int64) { gaps = true })
	return gaps && !unread && g.overdue(), err
}
