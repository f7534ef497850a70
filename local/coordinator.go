package local

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// A barrier divides the records before a checkpoint from those after it. It
// starts at the sources, and each task passes it on once it has come from every
// task upstream.
type barrier struct {
	id    int64
	last  bool // tasks stop after it
	parts chan taskCheckpoint

	clockSyncs []*clockSync // by stage
}

// A taskCheckpoint is one task's share of a checkpoint.
type taskCheckpoint struct {
	task     int
	state    job.Snapshot
	inputs   []checkpoint.Input
	receipts map[string]string // by topic
	pause    time.Duration
}

// minCheckpointGap is the least time between the checkpoints that committed queries
// ask for, which would otherwise cut the output into tiny files.
const minCheckpointGap = time.Second

// coordinate takes checkpoints until the input ends or stop does.
func (r *run) coordinate(ctx, stop context.Context) error {
	reading := 0
	for _, runner := range r.runners {
		if len(runner.partitions) > 0 {
			reading++
		}
	}
	tick := time.NewTicker(r.cfg.CheckpointEvery)
	defer tick.Stop()
	var soon <-chan time.Time
	earliest := time.Now()
	for last := false; !last; {
		var ask request
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		case <-r.checkpointSoon:
			soon = time.After(time.Until(earliest))
			continue
		case <-soon:
		case <-stop.Done():
		case ask = <-r.requests:
		case <-r.ended:
			if reading--; reading > 0 {
				continue
			}
		}
		last = reading == 0 || stop.Err() != nil || ask.stop
		select {
		case <-r.checkpointSoon: // this checkpoint satisfies the request
		default:
		}
		began := time.Now()
		if err := r.advance(ctx, last, ask.reply); err != nil {
			return err
		}
		soon, earliest = nil, began.Add(max(minCheckpointGap, 4*time.Since(began)))
	}
	return nil
}

// advance takes and commits one checkpoint. If it is wanted for a savepoint, it
// is sent to export, or nil is if it fails.
func (r *run) advance(ctx context.Context, last bool, export chan<- *checkpoint.Manifest) error {
	if export != nil {
		r.exports.Add(1)
		r.exporters.Add(1)
		defer close(export)
	}
	if err := r.checkpoint(ctx, last); err != nil {
		return fmt.Errorf("checkpoint %d: %w", r.last.ID+1, err)
	}
	// The records count even if the commit fails, since the next run completes it.
	defer r.acknowledge()
	if err := r.commit(ctx); err != nil {
		return err
	}
	r.update(func() {
		r.stats.Checkpoints++
		r.stats.Finished = r.last.Finished
	})
	if export != nil {
		export <- r.last
	}
	if r.exports.Load() > 0 {
		return nil // pruning could delete a checkpoint that is being read
	}
	if err := r.log.Prune(ctx, r.cfg.KeepCheckpoints); err != nil {
		r.cfg.Logger.Warn("old checkpoints could not be deleted, and will be tried again after the next", "cause", err)
	}
	return nil
}

// checkpoint sends a barrier through the tasks, and publishes what they hand in.
func (r *run) checkpoint(ctx context.Context, last bool) error {
	began := time.Now()
	b := &barrier{id: r.last.ID + 1, last: last, parts: make(chan taskCheckpoint, len(r.runners)), clockSyncs: r.clockSyncs()}
	for _, runner := range r.runners {
		if len(runner.partitions) > 0 {
			runner.inbox <- message{barrier: b}
		}
	}
	parts := make([]taskCheckpoint, len(r.runners))
	snapshots := make([]job.Snapshot, len(r.runners))
	for range r.runners {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case p := <-b.parts:
			parts[p.task], snapshots[p.task] = p, p.state
		}
	}

	m, err := r.job.Store(ctx, snapshots)
	if err != nil {
		return err
	}
	m.Job, m.ID, m.Time = r.last.Job, b.id, time.Now()
	m.Origin, m.Ancestors = r.last.Origin, r.last.Ancestors
	inputs := make([][]checkpoint.Input, len(parts))
	for i, p := range parts {
		inputs[i] = p.inputs
	}
	m.Inputs = slices.Concat(inputs...)
	m.Finished = !slices.ContainsFunc(m.Inputs, func(in checkpoint.Input) bool { return !in.Done })
	for _, topic := range r.plan.Outputs {
		out := checkpoint.Output{Topic: topic.Topic}
		for _, p := range parts {
			if receipt := p.receipts[out.Topic]; receipt != "" {
				out.Receipts = append(out.Receipts, receipt)
			}
		}
		if len(out.Receipts) > 0 {
			m.Outputs = append(m.Outputs, out)
		}
	}
	if err := r.log.Publish(ctx, m); err != nil {
		return err
	}
	r.measure(m, began, parts)
	r.last = m
	r.update(func() {
		r.progress.durable = m.ID
		signal(&r.progress.advanced)
	})
	return nil
}

// commit makes the output of the last checkpoint visible.
func (r *run) commit(ctx context.Context) error {
	for _, out := range r.last.Outputs {
		sink := r.sinks[out.Topic]
		if sink == nil {
			r.cfg.Logger.Warn("the topology no longer writes a topic, whose last rows stay uncommitted if the previous run crashed", "topic", out.Topic)
			continue
		}
		if err := sink.Commit(ctx, out.Receipts); err != nil {
			return fmt.Errorf("output %q: %w; the next run will commit these rows", out.Topic, err)
		}
	}
	return nil
}
