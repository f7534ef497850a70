package kafka

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// Compaction removes a tombstone delete.retention.ms after it has removed the row.
// A table that has read the row, and then falls behind for that long, never hears of
// the delete. The sign of that is a gap in the offsets that it has yet to read.
//
// A task looks for such gaps before it starts. If there are any, it deletes the rows
// whose keys the topic no longer has. One that meets a gap later starts again.

// A tombstoneGuard knows which gaps in one partition of a table could hide a delete.
type tombstoneGuard struct {
	// All that was written before complete has been processed. It becomes next.at
	// once the position reaches next.end.
	complete  time.Time
	retention time.Duration // of tombstones since then; zero if it is not known
	next      struct {
		at  time.Time
		end int64
	}
	saved []int64 // complete and retention, as the progress log is to have them

	// The gaps before checked have been dealt with, and these tombstones were still there.
	checked    int64
	tombstones []int64

	// While the table has rows to delete, its position stays at from, before the gaps.
	held bool
	from int64
}

func completeName(inputName string) string { return "complete/" + inputName }

// shortRetention is too little to count on for even a first reading of a table.
const shortRetention = time.Minute

// overdue keeps a tenth in hand for clocks that differ.
func (g *tombstoneGuard) overdue() bool { return time.Since(g.complete) > g.retention/10*9 }

// endangers reports whether a delete could be missed if the offsets [from, to) are gone.
func (g *tombstoneGuard) endangers(from, to int64) bool {
	i, _ := slices.BinarySearch(g.tombstones, from)
	return i < len(g.tombstones) && g.tombstones[i] < to || to > g.checked && g.overdue()
}

// noteEnd takes where the partition of a table ended at a time.
func (in *input) noteEnd(end int64, at time.Time) {
	g, topic := in.guard, in.r.s.Topics[in.Topic]
	if g == nil || in.position() < g.next.end {
		return
	}
	g.complete, g.retention = g.next.at, topic.Duration("delete.retention.ms", 0)
	g.next.at, g.next.end = at, end
	// The progress log hears of it only now and then, so that an idle application hardly writes.
	if g.retention > 0 && g.complete.Sub(time.UnixMilli(g.saved[0])) > max(g.retention/10, time.Second) {
		g.saved = g.numbers()
		in.r.dirty = in.r.dirty || topic.Compacted()
	}
}

func (g *tombstoneGuard) numbers() []int64 {
	return []int64{g.complete.UnixMilli(), g.retention.Milliseconds()}
}

// checkGaps ends the session before a table takes records that follow a dangerous gap.
func (in *input) checkGaps(records []*kgo.Record) error {
	if in.guard == nil || len(records) == 0 || records[len(records)-1].Offset-in.fetched < int64(len(records)) {
		return nil
	}
	next := in.fetched
	for _, r := range records {
		if err := in.checkGap(next, r.Offset); err != nil {
			return err
		}
		next = r.Offset + 1
	}
	return nil
}

// checkGap takes offsets that a consumer was not given. Aborted records are no loss.
func (in *input) checkGap(from, to int64) error {
	g, s := in.guard, in.r.s
	if to = min(to, in.stop); g == nil || from >= to || !g.endangers(from, to) {
		return nil
	}
	dangerous := false
	_, err := s.cluster.FindGaps(in.r.ctx, in.TopicPartition, from, to, func(from, to int64) { dangerous = dangerous || g.endangers(from, to) })
	if err == nil && dangerous {
		err = admin.Retriable(fmt.Errorf("compaction may have removed deletes from %v before they were read, so its table has to be checked", in.TopicPartition))
	}
	return err
}

// guardTables gives a start point its guards, and what its tables have to delete.
func (r *replica) guardTables(from *startPoint) error {
	from.guards = map[admin.TopicPartition]*tombstoneGuard{}
	for _, t := range r.s.TableInputs() {
		if !slices.Contains(r.Stages, t.Stage) {
			continue
		}
		tps := slices.DeleteFunc(r.s.Reads(t.Stage, r.Partition), func(tp admin.TopicPartition) bool { return tp.Topic != t.Topic })
		var missed []admin.TopicPartition
		for _, tp := range tps {
			gaps, err := r.guardPartition(t, tp, from)
			if err != nil {
				return err
			}
			if gaps {
				missed = append(missed, tp)
			}
		}
		if len(missed) > 0 {
			if err := r.planReconciliation(t, tps, missed[0], from); err != nil {
				return err
			}
		}
	}
	return nil
}

// guardPartition reports whether deletes may be missing from what is left to read.
func (r *replica) guardPartition(t plan.TableInput, tp admin.TopicPartition, from *startPoint) (missed bool, err error) {
	s := r.s
	name := s.InputName(tp, t.Global, r.TaskID)
	g := &tombstoneGuard{complete: time.UnixMilli(0), retention: s.Topics[tp.Topic].Duration("delete.retention.ms", 0)}
	g.next.at, g.next.end, from.guards[tp] = from.listed, from.ends[tp], g
	position, _ := s.resumeOffset(name, tp, t.Global, from.committed[tp])
	unread := position == 0 && s.progressLog.Position(name) == 0
	switch saved := s.progressLog.Get(completeName(name)); {
	case unread || position >= from.ends[tp]:
		g.complete = from.listed
	case len(saved) == 2:
		g.complete, g.retention = time.UnixMilli(saved[0]), min(g.retention, time.Duration(saved[1])*time.Millisecond)
	}
	g.saved = g.numbers()
	if g.from = position; !g.overdue() && g.retention >= shortRetention {
		return false, nil
	}
	if g.checked = from.ends[tp]; s.cfg.Bounded {
		g.checked = min(g.checked, from.metadata.Ends[tp.String()])
	}
	// Deleted offsets are for skipTo to refuse.
	first := max(position, from.starts[tp])
	gaps := max(position, from.deleted[tp]) < min(first, g.checked)
	g.tombstones, err = s.cluster.FindGaps(r.ctx, tp, first, g.checked, func(int64, int64) { gaps = true })
	return gaps && !unread && g.overdue(), err
}

// A reconciliation deletes the rows of a table whose keys its topic no longer has.
type reconciliation struct {
	plan.TableInput

	seed    maphash.Seed
	present map[uint64]struct{} // the hashes of the topic's keys
	next    []byte              // the key to go on at
	deleted int
}

var errIrreconcilable = errors.New("the table cannot be compared with its topic")

func (r *replica) planReconciliation(t plan.TableInput, tps []admin.TopicPartition, missed admin.TopicPartition, from *startPoint) error {
	s := r.s
	rec := &reconciliation{TableInput: t, seed: maphash.MakeSeed(), present: map[uint64]struct{}{}}
	err := s.checkReconcilable(t, tps, from)
	for _, tp := range tps {
		if err == nil {
			err = r.gatherKeys(rec, tp, from.starts[tp])
		}
	}
	switch {
	case err == nil:
		from.reconciliations = append(from.reconciliations, rec)
		for _, tp := range tps {
			from.guards[tp].held = true
		}
		return nil
	case !errors.Is(err, errIrreconcilable):
		return err
	case s.cfg.SkipGaps:
		s.cfg.Logger.Warn("a table may keep rows whose deletes were compacted away before they were read", "store", t.Rows.Store, "topic", t.Topic, "partition", missed.Partition)
		return nil
	}
	advice := "raise the topic's delete.retention.ms above the longest stop"
	if s.Topics[t.Topic].Settings == nil {
		advice = "allow this principal DescribeConfigs on the topic"
	}
	return fmt.Errorf("input %q, partition %d has been compacted beyond offset %d, which was read up to too long ago to be sure that no delete has outlived its delete.retention.ms, so store %q may keep deleted rows; %w; start over with millrace reset, which rebuilds the state from only what the inputs still hold, or set SkipGaps to keep such rows; for the future, %s",
		t.Topic, missed.Partition, from.guards[missed].from, t.Rows.Store, err, advice)
}

// checkReconcilable makes sure that each row in the task whose key is not in these
// partitions has been deleted.
func (s *session) checkReconcilable(t plan.TableInput, tps []admin.TopicPartition, from *startPoint) error {
	node := t.Rows.Node
	switch {
	case from.metadata.Tables[t.Topic] != t.StoreName():
		return fmt.Errorf("%w, since it may have rows from a savepoint or another topic", errIrreconcilable)
	case slices.ContainsFunc(tps, func(tp admin.TopicPartition) bool { return from.deleted[tp] > 0 }):
		return fmt.Errorf("%w, since retention has deleted that topic's start", errIrreconcilable)
	case t.Global:
	case node.Versioned:
		return fmt.Errorf("%w, since its versions need the time of each delete", errIrreconcilable)
	case slices.ContainsFunc(s.NamedLinks, func(l plan.Link) bool {
		return l.Route != graph.Forward && slices.ContainsFunc(l.Channels, func(channel graph.Channel) bool { return channel.To == node })
	}):
		return fmt.Errorf("%w, since its rows go through a repartition topic", errIrreconcilable)
	}
	return nil
}

func (r *replica) gatherKeys(rec *reconciliation, tp admin.TopicPartition, start int64) error {
	// A key's only record may be one that has just replaced the others.
	ends, err := r.s.cluster.AwaitOffsets(r.ctx, admin.LogEnd, tp)
	if err != nil {
		return err
	}
	return r.s.scanRows(r.ctx, rec.TableInput, tp, start, ends[tp], true, func(record *kgo.Record, key, _ []byte, cause error) error {
		switch {
		case cause == nil:
			rec.present[maphash.Bytes(rec.seed, key)] = struct{}{}
		case record.Value != nil:
			return fmt.Errorf("%w, since offset %d of partition %d has no key: %w", errIrreconcilable, record.Offset, tp.Partition, cause)
		}
		return nil
	})
}

// reconcileBatch goes on with the first of the replica's reconciliations.
func (r *replica) reconcileBatch() error {
	rec := r.reconciliations[0]
	store := r.tasks[slices.IndexFunc(r.tasks, func(t *stageTask) bool { return t.Queryable[rec.Rows.Store] != nil })].Queryable[rec.Rows.Store]
	source := r.task(rec.Stage.ID)
	var gone []queryable.Row
	err := store.Read(func() {
		span, seen := queryable.Span{Low: rec.next}, 0
		rec.next = nil
		for key := range store.Keys(span, false) {
			if seen++; seen > task.BatchSize || len(gone) >= source.BatchQuota.Size() {
				rec.next = key
				return
			}
			if _, ok := rec.present[maphash.Bytes(rec.seed, key)]; !ok {
				gone = slices.AppendSeq(gone, store.Rows(key, new(queryable.Filter)))
			}
		}
	})
	if err != nil {
		return err
	}
	inputs := slices.DeleteFunc(slices.Clone(source.inputs), func(in *input) bool { return in.Topic != rec.Topic })
	rows := rec.Rows.Of(inputs[0].decoder)
	err = source.run(func() {
		for _, row := range gone {
			rows.Delete(row.Key, row.Time)
		}
	})
	source.BatchQuota.Done(len(gone))
	if rec.deleted, r.more, r.dirty = rec.deleted+len(gone), true, true; err != nil || rec.next != nil {
		return err
	}
	for _, in := range inputs {
		in.guard.held = false
	}
	r.reconciliations = slices.Delete(r.reconciliations, 0, 1)
	r.s.cfg.Logger.Info("a table has been compared with its compacted input", "task", r.String(), "store", rec.Rows.Store, "deleted", rec.deleted)
	return nil
}
