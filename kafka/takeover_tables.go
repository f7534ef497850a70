package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// scratchTask returns a task that can decode records and judge their failures.
func (s *session) scratchTask(stage *graph.Stage) *task.Task {
	t := s.PrototypeTask(stage, s.StoreID)
	t.Group, t.Logger, t.Origins, t.Now = new(task.WatermarkGroup), s.cfg.Logger, s.Origins, time.Now().UnixMilli()
	return t
}

// scanRows visits the committed records of the offsets [from, to) as rows of the
// table's store. With keysOnly, it decodes no value that the key does not need.
// Records with no key at all are left out.
func (s *session) scanRows(ctx context.Context, t plan.TableInput, tp admin.TopicPartition, from, to int64, keysOnly bool, visit func(r *kgo.Record, key, value []byte, cause error) error) (err error) {
	defer state.Recover(&err)
	rows := t.Rows.Of(t.NewDecoder(s.scratchTask(t.Stage), tp.Origin().Partition, nil))
	var q queue
	var batch []task.Encoded
	return s.cluster.Scan(ctx, tp, from, to, kgo.ReadCommitted(), func(records []*kgo.Record) error {
		records = slices.DeleteFunc(records, func(r *kgo.Record) bool {
			return r.Attrs.IsControl() || r.Key == nil && (!t.ValueKeyed || r.Value == nil)
		})
		q.push(records)
		for batch = batch[:0]; !q.empty(); {
			e := q.pop()
			restoreTime(&e)
			if keysOnly && !t.ValueKeyed {
				e.Value = nil
			}
			batch = append(batch, e)
		}
		return rows.Decode(batch, func(i int, key, value []byte, cause error) error {
			if errors.Is(cause, codec.ErrUnavailable) {
				return fmt.Errorf("input %q, partition %d, offset %d: %w", tp.Topic, tp.Partition, records[i].Offset, cause)
			}
			return visit(records[i], key, value, cause)
		})
	})
}

// A tableLoad is what a table that is taken over gets from its input: the offsets
// before the group's.
type tableLoad struct {
	plan.TableInput
	from, until map[admin.TopicPartition]int64
	logged      bool // its changelog has rows
}

func (s *session) planLoad(ctx context.Context, t plan.TableInput, logged bool) (tableLoad, error) {
	tps := s.Partitions(t.Topic)
	committed, committedErr := s.cluster.AwaitCommitted(ctx, tps...)
	e, extentErr := s.listExtent(ctx, tps...)
	if err := admin.MostSevere(committedErr, extentErr); err != nil {
		return tableLoad{}, err
	}
	load := tableLoad{TableInput: t, from: e.starts, until: map[admin.TopicPartition]int64{}, logged: logged}
	for _, tp := range tps {
		offset := committed[tp].Offset
		// What a compacted topic holds is the table, even if it was once kept by age.
		if offset > 0 && e.deleted[tp] > 0 && !logged && s.Topics[t.Topic].Settings["cleanup.policy"] != "compact" && !s.cfg.SkipGaps {
			return load, fmt.Errorf("store %q has no rows, and cannot be loaded from input %q, since offsets 0 to %d of partition %d have been deleted; set SkipGaps to load it from what is left", t.Rows.Store, t.Topic, e.deleted[tp]-1, tp.Partition)
		}
		if offset > e.starts[tp] {
			load.until[tp] = min(offset, e.ends[tp])
		}
	}
	if len(load.until) > 0 && t.Rows.Node.Versioned {
		return load, fmt.Errorf("the versioned store %q is new, and would lack the rows of input %q from before where that resumes; %s", t.Rows.Store, t.Topic, s.readAgain(load))
	}
	return load, nil
}

// readAgain is the remedy for a table whose earlier rows have to be processed, and not just stored.
func (s *session) readAgain(t tableLoad) string {
	if t.logged {
		// Its rows would be taken back from what has never had them.
		return "choose another Application, which reads the input from its start"
	}
	return fmt.Sprintf("have the input read from its start, with kafka-consumer-groups.sh --group %s --topic %s --reset-offsets --to-earliest --execute, which processes its rows again", s.Application, t.Topic)
}

// loadTable gives a table its rows. With topology.optimization, Kafka Streams leaves
// it no changelog, or an outdated one. It emits nothing, since what is downstream has
// had those rows.
func (s *session) loadTable(ctx context.Context, t tableLoad, commit func() error) error {
	if len(t.until) == 0 {
		return nil
	}
	stores := slices.Concat(s.StageStores...)
	st := stores[slices.IndexFunc(stores, func(st plan.Store) bool { return st.Name == t.Rows.Store })]
	s.cfg.Logger.Info("loading a table from its input", "store", st.Name, "topic", t.Topic)
	w := s.newBulkWriter(commit)
	write, row := w.writer(s.ctx, st), state.Prefix(st.ID)
	scratch := s.scratchTask(s.Stages[st.Stage])
	hash, prefix, skipped := scratch.State.Hasher(st.ID), len(row), 0
	// A dead letter would repeat what the other program has dealt with.
	skips := slices.ContainsFunc(s.Outputs, func(out *graph.Output) bool { return out.DeadLetters })
	for tp, offset := range t.until {
		visit := func(r *kgo.Record, key, value []byte, cause error) error {
			if cause != nil {
				if skipped++; !skips {
					m := &task.Meta{Origin: task.OriginID(tp.Topic, tp.Origin().Partition), Offset: r.Offset}
					task.Report(scratch, t.Rows.Node.Label(), cause, m, func() (string, string) { return string(r.Key), string(r.Value) })
				}
				return nil
			}
			row = append(row[:prefix], key...)
			return write(int(hash(row)%uint32(s.TaskCounts[st.Stage])), key, value)
		}
		if err := w.during(func() error { return s.scanRows(ctx, t.TableInput, tp, t.from[tp], offset, false, visit) }); err != nil {
			return fmt.Errorf("loading store %q: %w", st.Name, err)
		}
	}
	if skipped > 0 {
		s.cfg.Logger.Warn("records that cannot be decoded were left out of a table", "store", st.Name, "topic", t.Topic, "records", skipped)
	}
	return nil
}
