package kafka

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/task"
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
	saved []int64 // complete and retention, as the ledger is to have them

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
	g, topic := in.guard, in.r.s.topics[in.topic]
	if g == nil || in.position() < g.next.end {
		return
	}
	g.complete, g.retention = g.next.at, topic.duration("delete.retention.ms", 0)
	g.next.at, g.next.end = at, end
	// The ledger hears of it only now and then, so that an idle application hardly writes.
	if g.retention > 0 && g.complete.Sub(time.UnixMilli(g.saved[0])) > max(g.retention/10, time.Second) {
		g.saved = g.numbers()
		in.r.stirred = in.r.stirred || topic.compacted()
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
	_, err := s.cluster.findGaps(in.r.ctx, in.place, from, to, func(from, to int64) { dangerous = dangerous || g.endangers(from, to) })
	if err == nil && dangerous {
		err = passing{fmt.Errorf("compaction may have removed deletes from %v before they were read, so its table has to be checked", in.place)}
	}
	return err
}

// findGaps visits the ranges of the offsets [from, to) that compaction has emptied,
// and returns the offsets of the tombstones that are left.
func (c *cluster) findGaps(ctx context.Context, at place, from, to int64, visit func(from, to int64)) (tombstones []int64, _ error) {
	next := from
	err := c.scan(ctx, at, from, to, kgo.ReadUncommitted(), func(records []*kgo.Record) error {
		for _, r := range records {
			if r.Offset > next {
				visit(next, r.Offset)
			}
			if next = r.Offset + 1; r.Value == nil && !r.Attrs.IsControl() {
				tombstones = append(tombstones, r.Offset)
			}
		}
		return nil
	})
	if err == nil && next < to {
		visit(next, to)
	}
	return tombstones, err
}

// guardTables gives a start its guards, and what its tables have to delete.
func (r *replica) guardTables(from *start) error {
	from.guards = map[place]*tombstoneGuard{}
	for _, t := range r.s.tableInputs() {
		if !slices.Contains(r.stages, t.stage) {
			continue
		}
		places := slices.DeleteFunc(r.s.reads(t.stage, r.partition), func(at place) bool { return at.topic != t.Topic })
		var missed []place
		for _, at := range places {
			gaps, err := r.guardPartition(t, at, from)
			if err != nil {
				return err
			}
			if gaps {
				missed = append(missed, at)
			}
		}
		if len(missed) > 0 {
			if err := r.planSweep(t, places, missed[0], from); err != nil {
				return err
			}
		}
	}
	return nil
}

// guardPartition reports whether deletes may be missing from what is left to read.
func (r *replica) guardPartition(t tableInput, at place, from *start) (missed bool, err error) {
	s := r.s
	name := s.inputName(at, t.Global, r.slot)
	g := &tombstoneGuard{complete: time.UnixMilli(0), retention: s.topics[at.topic].duration("delete.retention.ms", 0)}
	g.next.at, g.next.end, from.guards[at] = from.listed, from.ends[at], g
	position, _ := s.resumeOffset(name, at, t.Global, from.marks[at])
	unread := position == 0 && s.ledger.position(name) == 0
	switch saved := s.ledger.get(completeName(name)); {
	case unread || position >= from.ends[at]:
		g.complete = from.listed
	case len(saved) == 2:
		g.complete, g.retention = time.UnixMilli(saved[0]), min(g.retention, time.Duration(saved[1])*time.Millisecond)
	}
	g.saved = g.numbers()
	if g.from = position; !g.overdue() && g.retention >= shortRetention {
		return false, nil
	}
	if g.checked = from.ends[at]; s.cfg.Bounded {
		g.checked = min(g.checked, from.catalog.Ends[at.String()])
	}
	// Deleted offsets are for skipTo to refuse.
	first := max(position, from.starts[at])
	gaps := max(position, from.deleted[at]) < min(first, g.checked)
	g.tombstones, err = s.cluster.findGaps(r.ctx, at, first, g.checked, func(int64, int64) { gaps = true })
	return gaps && !unread && g.overdue(), err
}

// A sweep deletes the rows of a table whose keys its topic no longer has.
type sweep struct {
	tableInput

	seed    maphash.Seed
	present map[uint64]struct{} // the hashes of the topic's keys
	next    []byte              // the key to go on at
	deleted int
}

var errUnsweepable = errors.New("the table cannot be compared with its topic")

func (r *replica) planSweep(t tableInput, places []place, missed place, from *start) error {
	s := r.s
	sw := &sweep{tableInput: t, seed: maphash.MakeSeed(), present: map[uint64]struct{}{}}
	err := s.checkSweepable(t, places, from)
	for _, at := range places {
		if err == nil {
			err = r.gatherKeys(sw, at, from.starts[at])
		}
	}
	switch {
	case err == nil:
		from.sweeps = append(from.sweeps, sw)
		for _, at := range places {
			from.guards[at].held = true
		}
		return nil
	case !errors.Is(err, errUnsweepable):
		return err
	case s.cfg.SkipGaps:
		s.cfg.Logger.Warn("a table may keep rows whose deletes were compacted away before they were read", "store", t.Rows.Store, "topic", t.Topic, "partition", missed.partition)
		return nil
	}
	advice := "raise the topic's delete.retention.ms above the longest stop"
	if s.topics[t.Topic].settings == nil {
		advice = "allow this principal DescribeConfigs on the topic"
	}
	return fmt.Errorf("input %q, partition %d has been compacted beyond offset %d, which was read up to too long ago to be sure that no delete has outlived its delete.retention.ms, so store %q may keep deleted rows; %w; start over with millrace reset, which rebuilds the state from only what the inputs still hold, or set SkipGaps to keep such rows; for the future, %s",
		t.Topic, missed.partition, from.guards[missed].from, t.Rows.Store, err, advice)
}

// checkSweepable makes sure that each row in the task whose key is not in these
// partitions has been deleted.
func (s *session) checkSweepable(t tableInput, places []place, from *start) error {
	node := t.Rows.Node
	switch {
	case from.catalog.Tables[t.Topic] != t.storeName():
		return fmt.Errorf("%w, since it may have rows from a savepoint or another topic", errUnsweepable)
	case slices.ContainsFunc(places, func(at place) bool { return from.deleted[at] > 0 }):
		return fmt.Errorf("%w, since retention has deleted that topic's start", errUnsweepable)
	case t.Global:
	case node.Versioned:
		return fmt.Errorf("%w, since its versions need the time of each delete", errUnsweepable)
	case slices.ContainsFunc(s.links, func(l link) bool {
		return l.Route != graph.Forward && slices.ContainsFunc(l.Channels, func(channel graph.Channel) bool { return channel.To == node })
	}):
		return fmt.Errorf("%w, since its rows go through a repartition topic", errUnsweepable)
	}
	return nil
}

func (r *replica) gatherKeys(sw *sweep, at place, start int64) error {
	// A key's only record may be one that has just replaced the others.
	ends, err := r.s.cluster.mustList(r.ctx, logEnd, at)
	if err != nil {
		return err
	}
	return r.s.scanRows(r.ctx, sw.tableInput, at, start, ends[at], true, func(record *kgo.Record, key, _ []byte, cause error) error {
		switch {
		case cause == nil:
			sw.present[maphash.Bytes(sw.seed, key)] = struct{}{}
		case record.Value != nil:
			return fmt.Errorf("%w, since offset %d of partition %d has no key: %w", errUnsweepable, record.Offset, at.partition, cause)
		}
		return nil
	})
}

// sweepBatch goes on with the first of the replica's sweeps.
func (r *replica) sweepBatch() error {
	sw := r.sweeps[0]
	store := r.parts[slices.IndexFunc(r.parts, func(p *part) bool { return p.Queryable[sw.Rows.Store] != nil })].Queryable[sw.Rows.Store]
	source := r.part(sw.stage.ID)
	var gone []queryable.Row
	err := store.Read(func() {
		span, seen := queryable.Span{Low: sw.next}, 0
		sw.next = nil
		for key := range store.Keys(span, false) {
			if seen++; seen > task.BatchSize || len(gone) >= source.BatchQuota.Size() {
				sw.next = key
				return
			}
			if _, ok := sw.present[maphash.Bytes(sw.seed, key)]; !ok {
				gone = slices.AppendSeq(gone, store.Rows(key, new(queryable.Filter)))
			}
		}
	})
	if err != nil {
		return err
	}
	inputs := slices.DeleteFunc(slices.Clone(source.inputs), func(in *input) bool { return in.topic != sw.Topic })
	rows := sw.Rows.Of(inputs[0].decoder)
	err = source.run(func() {
		for _, row := range gone {
			rows.Delete(row.Key, row.Time)
		}
	})
	source.BatchQuota.Done(len(gone))
	if sw.deleted, r.more, r.stirred = sw.deleted+len(gone), true, true; err != nil || sw.next != nil {
		return err
	}
	for _, in := range inputs {
		in.guard.held = false
	}
	r.sweeps = slices.Delete(r.sweeps, 0, 1)
	r.s.cfg.Logger.Info("a table has been compared with its compacted input", "task", r.String(), "store", sw.Rows.Store, "deleted", sw.deleted)
	return nil
}

// soleSources returns, by topic, the stores that have had rows from that topic alone.
func (l *layout) soleSources(recorded *catalog) map[string]string {
	tables := map[string]string{}
	for _, t := range l.tableInputs() {
		name := t.storeName()
		_, old := recorded.Stores[name]
		// The first release recorded none.
		assumed := recorded.Tables == nil && recorded.Origin == "" && recorded.Topics[t.Topic] != ""
		if !old || assumed || recorded.Tables[t.Topic] == name {
			tables[t.Topic] = name
		}
	}
	return tables
}
