package takeover

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/backfill"
	"github.com/millrace-streams/millrace/kafka/internal/bulk"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/table"
)

// A tableLoad is what a table that is taken over gets from its input: the offsets
// before the group's, or before where ResumeAt has it start.
type tableLoad struct {
	plan.TableInput
	from, until map[admin.TopicPartition]int64
	logged      bool // its changelog has rows
	late        bool // until is from ResumeAt
}

func (tk takeover) planLoad(ctx context.Context, t plan.TableInput, start plan.Start, logged bool) (tableLoad, error) {
	tps := tk.Plan.Partitions(t.Topic)
	committed, committedErr := tk.Cluster.AwaitCommitted(ctx, tps...)
	e, extentErr := tk.Extent(ctx, tps...)
	if err := admin.MostSevere(committedErr, extentErr); err != nil {
		return tableLoad{}, err
	}
	load := tableLoad{TableInput: t, from: e.Starts, until: map[admin.TopicPartition]int64{}, logged: logged, late: start.Offsets != nil}
	for _, tp := range tps {
		offset := committed[tp].Offset
		if load.late {
			offset, _ = start.Offset(tp.Partition)
		}
		// What a compacted topic holds is the table, even if it was once kept by age.
		if offset > 0 && e.Deleted[tp] > 0 && !logged && !load.late && tk.Plan.Topics[t.Topic].Settings["cleanup.policy"] != "compact" && !tk.Settings.SkipGaps {
			return load, fmt.Errorf("store %q has no rows, and cannot be loaded from input %q, since offsets 0 to %d of partition %d have been deleted; set SkipGaps to load it from what is left", t.Rows.Store, t.Topic, e.Deleted[tp]-1, tp.Partition)
		}
		if offset > e.Starts[tp] {
			load.until[tp] = min(offset, e.Ends[tp])
		}
	}
	if len(load.until) > 0 && t.Rows.Node.Versioned {
		return load, fmt.Errorf("the versioned store %q is new, and would lack the rows of input %q from before where that resumes; %s", t.Rows.Store, t.Topic, tk.readAgain(load))
	}
	return load, nil
}

// readAgain is the remedy for a table whose earlier rows have to be processed, and not just stored.
func (tk takeover) readAgain(t tableLoad) string {
	if t.logged {
		// Its rows would be taken back from what has never had them.
		return "choose another Application, which reads the input from its start"
	}
	if t.late {
		return "leave the input out of ResumeAt, so that all of it is processed"
	}
	return fmt.Sprintf("have the input read from its start, with kafka-consumer-groups.sh --group %s --topic %s --reset-offsets --to-earliest --execute, which processes its rows again", tk.Plan.Application, t.Topic)
}

// loadTable gives a table its rows. With topology.optimization, Kafka Streams leaves
// it no changelog, or an outdated one. It emits nothing, since what is downstream has
// had those rows.
func (tk takeover) loadTable(ctx context.Context, tx bulk.Transaction, t tableLoad) error {
	if len(t.until) == 0 {
		return nil
	}
	stores := slices.Concat(tk.Plan.StageStores...)
	st := stores[slices.IndexFunc(stores, func(st plan.Store) bool { return st.Name == t.Rows.Store })]
	tk.Logger.Info("loading a table from its input", "store", st.Name, "topic", t.Topic)
	w := bulk.NewWriter(tk.Env, tx)
	write, row := w.Store(tx.Session.Context(), st), state.Prefix(st.ID)
	scratch := table.ScratchTask(tk.Env, tk.Plan.Stages[st.Stage])
	hash, prefix, skipped := scratch.State.Hasher(st.ID), len(row), 0
	// A dead letter would repeat what the other program has dealt with, or be for input that is passed over.
	skips := slices.ContainsFunc(tk.Plan.Outputs, func(out *graph.Output) bool { return out.DeadLetters })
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
			return write(int(hash(row)%uint32(tk.Plan.TaskCounts[st.Stage])), key, value)
		}
		if err := w.During(func() error { return table.Scan(ctx, tk.Env, t.TableInput, tp, t.from[tp], offset, false, visit) }); err != nil {
			return fmt.Errorf("loading store %q: %w", st.Name, err)
		}
	}
	if skipped > 0 {
		tk.Logger.Warn("records that cannot be decoded were left out of a table", "store", st.Name, "topic", t.Topic, "records", skipped)
	}
	return nil
}

// planDerived returns the backfill of the stores that are computed from tables which
// are taken over, and have no rows of their own. It treats them as added by an edit,
// together with any output of theirs that is empty: the other program has written the rest.
func (tk takeover) planDerived(ctx context.Context, loads []tableLoad, recorded *plan.Metadata) (*graph.Backfill, error) {
	var lacking []string
	var refusal error
	for _, t := range loads {
		// An interrupted start may have loaded rows from before offsets that have moved since.
		if len(t.until) == 0 && !t.logged && recorded.Internal == nil {
			continue
		}
		for _, name := range tk.Plan.Derived(t.Rows.Node) {
			if !slices.Contains(recorded.TakenOver, name) {
				lacking = append(lacking, name)
				refusal = fmt.Errorf("store %q has no rows, and would lack those that follow from input %q before where that resumes; %s", name, t.Topic, tk.readAgain(t))
			}
		}
	}
	if lacking == nil {
		return nil, nil
	}
	unwritten, err := backfill.Unwritten(ctx, tk.Env)
	if err != nil {
		return nil, err
	}
	saved := graph.Saved{Read: tk.Plan.InputTopics(), Lineage: slices.DeleteFunc(tk.Plan.Lineage(), func(l schema.Lineage) bool {
		return slices.Contains(lacking, l.Store) ||
			slices.Contains(unwritten, l.Topic) && slices.ContainsFunc(l.Inputs, func(in schema.Input) bool { return slices.Contains(lacking, in.Store) })
	})}
	for _, st := range slices.Concat(tk.Plan.StageStores...) {
		if slices.Contains(recorded.TakenOver, st.Name) || !backfill.CoversStore(lacking, st.Name) {
			saved.Stores = append(saved.Stores, st.Name)
		}
	}
	// The remedies for an edit do not apply here.
	fill, err := tk.Plan.Upgrade(saved)
	switch {
	case err != nil:
		return nil, refusal
	case fill == nil:
		return nil, nil
	}
	// A global table is read only once the tasks run.
	if read, _ := fill.Stores(); slices.ContainsFunc(read, state.IsReplica) {
		return nil, refusal
	}
	return fill, nil
}
