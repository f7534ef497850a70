package table

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// A Reconciliation deletes the rows of a table whose keys its topic no longer has.
type Reconciliation struct {
	plan.TableInput

	seed    maphash.Seed
	present map[uint64]struct{} // the hashes of the topic's keys
	next    []byte              // the key to go on at
	Deleted int
}

var errIrreconcilable = errors.New("the table cannot be compared with its topic")

func (c *checker) planReconciliation(t plan.TableInput, tps []admin.TopicPartition, missed admin.TopicPartition) error {
	rec := &Reconciliation{TableInput: t, seed: maphash.MakeSeed(), present: map[uint64]struct{}{}}
	err := c.checkReconcilable(t, tps)
	for _, tp := range tps {
		if err == nil {
			err = c.gatherKeys(rec, tp, c.from.Starts[tp])
		}
	}
	switch {
	case err == nil:
		c.Reconciliations = append(c.Reconciliations, rec)
		for _, tp := range tps {
			c.Guards[tp].Held = true
		}
		return nil
	case !errors.Is(err, errIrreconcilable):
		return err
	case c.Settings.SkipGaps:
		c.Logger.Warn("a table may keep rows whose deletes were compacted away before they were read", "store", t.Rows.Store, "topic", t.Topic, "partition", missed.Partition)
		return nil
	}
	advice := "raise the topic's delete.retention.ms above the longest stop"
	if c.Plan.Topics[t.Topic].Settings == nil {
		advice = "allow this principal DescribeConfigs on the topic"
	}
	return fmt.Errorf("input %q, partition %d has been compacted beyond offset %d, which was read up to too long ago to be sure that no delete has outlived its delete.retention.ms, so store %q may keep deleted rows; %w; start over with millrace reset, which rebuilds the state from only what the inputs still hold, or set SkipGaps to keep such rows; for the future, %s",
		t.Topic, missed.Partition, c.Guards[missed].From, t.Rows.Store, err, advice)
}

// checkReconcilable makes sure that each row in the task whose key is not in these
// partitions has been deleted.
func (c *checker) checkReconcilable(t plan.TableInput, tps []admin.TopicPartition) error {
	node := t.Rows.Node
	switch {
	case c.from.Metadata.Tables[t.Topic] != t.StoreName():
		return fmt.Errorf("%w, since it may have rows from a savepoint or another topic", errIrreconcilable)
	case slices.ContainsFunc(tps, func(tp admin.TopicPartition) bool { return c.from.Deleted[tp] > 0 }):
		return fmt.Errorf("%w, since retention has deleted that topic's start", errIrreconcilable)
	case t.Global:
	case node.Versioned:
		return fmt.Errorf("%w, since its versions need the time of each delete", errIrreconcilable)
	case slices.ContainsFunc(c.Plan.NamedLinks, func(l plan.Link) bool {
		return l.Route != graph.Forward && slices.ContainsFunc(l.Channels, func(channel graph.Channel) bool { return channel.To == node })
	}):
		return fmt.Errorf("%w, since its rows go through a repartition topic", errIrreconcilable)
	}
	return nil
}

func (c *checker) gatherKeys(rec *Reconciliation, tp admin.TopicPartition, start int64) error {
	// A key's only record may be one that has just replaced the others.
	ends, err := c.Cluster.AwaitOffsets(c.ctx, admin.LogEnd, tp)
	if err != nil {
		return err
	}
	return Scan(c.ctx, c.Env, rec.TableInput, tp, start, ends[tp], true, func(record *kgo.Record, key, _ []byte, cause error) error {
		switch {
		case cause == nil:
			rec.present[maphash.Bytes(rec.seed, key)] = struct{}{}
		case record.Value != nil:
			return fmt.Errorf("%w, since offset %d of partition %d has no key: %w", errIrreconcilable, record.Offset, tp.Partition, cause)
		}
		return nil
	})
}

// Next returns some more of the rows to delete: at most about limit. It reports whether they are the last.
func (rec *Reconciliation) Next(store *queryable.Partition, limit int) (gone []queryable.Row, last bool, _ error) {
	err := store.Read(func() {
		span, seen := queryable.Span{Low: rec.next}, 0
		rec.next = nil
		for key := range store.Keys(span, false) {
			if seen++; seen > task.BatchSize || len(gone) >= limit {
				rec.next = key
				return
			}
			if _, ok := rec.present[maphash.Bytes(rec.seed, key)]; !ok {
				gone = slices.AppendSeq(gone, store.Rows(key, new(queryable.Filter)))
			}
		}
	})
	rec.Deleted += len(gone)
	return gone, rec.next == nil, err
}
