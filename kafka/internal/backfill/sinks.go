package backfill

import (
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/binding/sink"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/kafka/internal/bound"
	"github.com/millrace-streams/millrace/kafka/internal/bulk"
)

// A backfill stages all its rows for bound sinks, and commits them at its end. They are
// visible before any task starts, so they cannot replace later ones.

func (b *backfiller) claimSinks() error {
	b.sinks = bound.NewSinks(b.Env, "_backfill", slices.Sorted(maps.Keys(b.Plan.Bound.Sinks)))
	return b.sinks.Claim(b.ctx, func(key string, document any) error {
		b.Transaction.Producer.WriteDocument(key, document)
		return b.Transaction.Commit()
	})
}

func (b *backfiller) toSink(staging *sink.Task, to *sink.Sink, out *graph.Output) task.Consumer {
	if b.progress.Sinks {
		return func(*task.Batch, types.Selection) {} // An earlier attempt has committed them.
	}
	write, used := staging.Add(to, out), out.DeadLetters
	return func(batch *task.Batch, rows types.Selection) {
		if !used {
			var err error
			_ = b.writer.Write(func() bool { err, used = b.use(out.Topic), true; return false }) // It adds no record.
			if err != nil {
				task.Abort(err)
			}
		}
		write(batch, rows)
	}
}

func (b *backfiller) commitSinks(tx bulk.Transaction) error {
	if !b.sinks.Any() {
		return nil
	}
	// The transaction must not be open for as long as the sinks take.
	if err := tx.Commit(); err != nil {
		return err
	}
	for _, t := range b.staging {
		if err := b.sinks.Prepare(t, true); err != nil {
			return err
		}
	}
	b.sinks.Record(tx.Producer)
	b.progress.Sinks = true
	if err := tx.Commit(); err != nil {
		return err
	}
	if _, err := b.sinks.Commit(b.ctx, func(string) {}); err != nil {
		return err
	}
	b.sinks.Delete(tx.Producer)
	return nil
}
