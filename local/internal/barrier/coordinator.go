package barrier

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// A Pipeline is the running job that a [Coordinator] takes checkpoints of.
type Pipeline interface {
	// InjectBarrier sends a barrier to each source task, once none is within a transaction.
	// Only one is on its way at a time.
	InjectBarrier(context.Context, *Barrier) error

	// Backlogged reports whether the sources have been working through a backlog since its last call.
	Backlogged() bool

	// Acks reports whether a sender waits for a checkpoint, and how many of the senders'
	// records the checkpoints so far have covered.
	Acks() (waiting bool, covered int64)

	// KeepsBack reports whether the sink of a topic may keep prepared rows back.
	KeepsBack(topic string) bool

	// Commit makes the output of a checkpoint visible. The checkpoint is already
	// durable, and counts even if this fails.
	Commit(context.Context, Checkpoint) error
}

// A Checkpoint is one that has been published.
type Checkpoint struct {
	Manifest  *checkpoint.Manifest
	Stats     job.Checkpoint
	Snapshots []job.Snapshot // by task index
	Flushed   bool           // its commit shows all output so far
}

// A Coordinator decides when to take a checkpoint, and takes it. Its methods may be
// called from any goroutine, and before [Coordinator.Run].
type Coordinator struct {
	settings job.Settings

	requested    chan struct{}
	nudged       chan struct{} // output or a sender has begun to wait
	outputNeeds  atomic.Int64  // the id of the checkpoint that commits all output so far
	sourceEnded  chan struct{}
	endedSources atomic.Int64

	exportRequests chan exportRequest
	exports        atomic.Int32 // the checkpoints being read
	exporters      sync.WaitGroup
	closed         chan struct{}

	// These belong to Run.
	job      *job.Job
	log      *checkpoint.Log
	last     *checkpoint.Manifest
	pipeline Pipeline
	early    *pacer // nil unless checkpoints may come before their time
}

// NewCoordinator returns the Coordinator for one run. With early, it does not wait for
// CheckpointEvery while output or a sender waits, and a checkpoint is cheap.
func NewCoordinator(settings job.Settings, early bool) *Coordinator {
	c := &Coordinator{
		settings: settings, requested: make(chan struct{}, 1), nudged: make(chan struct{}, 1), sourceEnded: make(chan struct{}, 1),
		exportRequests: make(chan exportRequest), closed: make(chan struct{}),
	}
	if early {
		c.early = &pacer{remote: checkpoint.IsBucket(settings.Checkpoints)}
	}
	return c
}

// minGap is the least time between the checkpoints that committed queries ask
// for, which would otherwise cut the output into tiny files.
const minGap = time.Second

// RequestCheckpoint asks for a checkpoint as soon as the last is long enough ago.
func (c *Coordinator) RequestCheckpoint() { notify(c.requested) }

// OutputWaits says that there is output which the checkpoint of an id has not had.
func (c *Coordinator) OutputWaits(after int64) {
	for needs := c.outputNeeds.Load(); needs <= after; needs = c.outputNeeds.Load() {
		if c.outputNeeds.CompareAndSwap(needs, after+1) {
			notify(c.nudged)
		}
	}
}

// SenderWaits says that [Pipeline.Acks] has news.
func (c *Coordinator) SenderWaits() { notify(c.nudged) }

// SourceEnded says that a source task has read all its partitions. Each calls it once.
func (c *Coordinator) SourceEnded() {
	c.endedSources.Add(1)
	notify(c.sourceEnded)
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Run publishes the checkpoints that follow from in log, until it has taken a last
// one because the input or stop has ended. The end of ctx is a failure. With atOnce,
// it begins with a checkpoint.
func (c *Coordinator) Run(ctx, stop context.Context, j *job.Job, log *checkpoint.Log, from *checkpoint.Manifest, p Pipeline, atOnce bool) error {
	c.job, c.log, c.last, c.pipeline = j, log, from, p
	sources := len(slices.DeleteFunc(j.Tasks(), func(t *job.Task) bool { return len(t.Stage.Inputs) == 0 }))
	inputEnded := func() bool { return c.endedSources.Load() == int64(sources) }
	tick := time.NewTicker(c.settings.CheckpointEvery)
	defer tick.Stop()
	var soon <-chan time.Time
	if atOnce {
		soon = time.After(0)
	}
	earliest := time.Now()
	c.early.start(earliest)
	for last := false; !last; {
		var export exportRequest
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		case <-c.requested:
			soon = time.After(time.Until(earliest))
			continue
		case <-soon:
		case <-c.nudged:
			continue
		case <-c.earlyAlarm():
			if waiting, _ := p.Acks(); !waiting && (c.outputNeeds.Load() <= c.last.ID || p.Backlogged()) {
				c.early.postpone(time.Now())
				continue
			}
		case <-stop.Done():
		case export = <-c.exportRequests:
		case <-c.sourceEnded:
			if !inputEnded() {
				continue
			}
		}
		last = inputEnded() || stop.Err() != nil || export.stop
		select {
		case <-c.requested: // this checkpoint satisfies the request
		default:
		}
		began := time.Now()
		pause, err := c.advance(ctx, last, export.reply)
		if err != nil {
			return err
		}
		soon, earliest = nil, began.Add(max(minGap, 4*time.Since(began)))
		waiting, covered := p.Acks()
		c.early.note(began, time.Since(began), pause, waiting, covered)
	}
	return nil
}

// earlyAlarm rings when what waits for a checkpoint may have one. It is nil if nothing does.
func (c *Coordinator) earlyAlarm() <-chan time.Time {
	if c.early == nil {
		return nil
	}
	sender, _ := c.pipeline.Acks()
	at, due := c.early.due(c.outputNeeds.Load() > c.last.ID, sender)
	if !due {
		return nil
	}
	return time.After(time.Until(at))
}

// advance takes and commits one checkpoint, and returns the longest that it paused a
// task. If it is wanted for a savepoint, it is sent to export, or nil is if it fails.
func (c *Coordinator) advance(ctx context.Context, last bool, export chan<- *checkpoint.Manifest) (pause time.Duration, _ error) {
	if export != nil {
		c.exports.Add(1)
		c.exporters.Add(1)
		defer close(export)
	}
	taken, err := c.take(ctx, &Barrier{ID: c.last.ID + 1, Last: last, Flush: last || export != nil})
	if err != nil {
		return 0, fmt.Errorf("checkpoint %d: %w", c.last.ID+1, err)
	}
	c.last = taken.Manifest
	if err := c.pipeline.Commit(ctx, taken); err != nil {
		return 0, err
	}
	if export != nil {
		export <- c.last
	}
	// Pruning could delete a checkpoint that is being read.
	if c.exports.Load() == 0 {
		if err := c.log.Prune(ctx, c.settings.KeepCheckpoints); err != nil {
			c.settings.Logger.Warn("old checkpoints could not be deleted, and will be tried again after the next", "cause", err)
		}
	}
	return taken.Stats.Pause, nil
}

// take sends a barrier through the tasks, and publishes what they hand in.
func (c *Coordinator) take(ctx context.Context, b *Barrier) (taken Checkpoint, _ error) {
	began := time.Now()
	b.parts, b.clockSyncs, taken.Flushed = make(chan Part, len(c.job.Tasks())), clockSyncs(c.job), b.Flush
	if err := c.pipeline.InjectBarrier(ctx, b); err != nil {
		return taken, err
	}
	parts, err := b.collect(ctx)
	if err != nil {
		return taken, err
	}
	var inputs [][]checkpoint.Input
	var discovering []string
	for _, p := range parts {
		discovering = append(discovering, p.Discovering...)
		inputs, taken.Snapshots, taken.Stats.Pause = append(inputs, p.Inputs), append(taken.Snapshots, p.State), max(taken.Stats.Pause, p.Pause)
	}
	m, err := c.job.Store(ctx, taken.Snapshots)
	if err != nil {
		return taken, err
	}
	m.Job, m.Origin, m.Ancestors = c.last.Job, c.last.Origin, c.last.Ancestors
	m.ID, m.Time, m.Inputs, m.Outputs = b.ID, time.Now(), slices.Concat(inputs...), c.outputs(parts, b.Flush)
	m.Discovering = slices.Compact(slices.Sorted(slices.Values(discovering)))
	m.Finished = len(discovering) == 0 && !slices.ContainsFunc(m.Inputs, func(in checkpoint.Input) bool { return !in.Done })
	if err := c.log.Publish(ctx, m); err != nil {
		return taken, err
	}
	taken.Manifest, taken.Stats.ID, taken.Stats.Time, taken.Stats.Duration = m, m.ID, m.Time, time.Since(began)
	taken.Stats.Bytes, taken.Stats.UploadedBytes = m.Size(c.last)
	return taken, nil
}

// outputs gathers the receipts of each topic that has any.
func (c *Coordinator) outputs(parts []Part, flushed bool) (outputs []checkpoint.Output) {
	for _, topic := range c.job.Plan().Outputs {
		out := checkpoint.Output{Topic: topic.Topic, Unflushed: !flushed && c.pipeline.KeepsBack(topic.Topic)}
		for _, p := range parts {
			if receipt := p.Receipts[out.Topic]; receipt != "" {
				out.Receipts = append(out.Receipts, receipt)
			}
		}
		if len(out.Receipts) > 0 {
			outputs = append(outputs, out)
		}
	}
	return outputs
}
