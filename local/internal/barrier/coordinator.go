package barrier

import (
	"context"
	"errors"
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
	// InjectBarrier sends a barrier to each source task. Only one is on its way at a time.
	InjectBarrier(*Barrier)

	// Commit makes the output of a checkpoint visible. The checkpoint is already
	// durable, and counts even if this fails.
	Commit(context.Context, Checkpoint) error
}

// A Checkpoint is one that has been published.
type Checkpoint struct {
	Manifest  *checkpoint.Manifest
	Stats     job.Checkpoint
	Snapshots []job.Snapshot // by task index
}

// A Coordinator decides when to take a checkpoint, and takes it. Its methods may be
// called from any goroutine, and before [Coordinator.Run].
type Coordinator struct {
	settings job.Settings

	requested    chan struct{}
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
}

// NewCoordinator returns the Coordinator for one run.
func NewCoordinator(settings job.Settings) *Coordinator {
	return &Coordinator{
		settings: settings, requested: make(chan struct{}, 1), sourceEnded: make(chan struct{}, 1),
		exportRequests: make(chan exportRequest), closed: make(chan struct{}),
	}
}

// minGap is the least time between the checkpoints that committed queries ask
// for, which would otherwise cut the output into tiny files.
const minGap = time.Second

// RequestCheckpoint asks for a checkpoint as soon as the last is long enough ago.
func (c *Coordinator) RequestCheckpoint() { notify(c.requested) }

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
// one because the input or stop has ended. The end of ctx is a failure.
func (c *Coordinator) Run(ctx, stop context.Context, j *job.Job, log *checkpoint.Log, from *checkpoint.Manifest, p Pipeline) error {
	c.job, c.log, c.last, c.pipeline = j, log, from, p
	sources := len(slices.DeleteFunc(j.Tasks(), func(t *job.Task) bool { return len(t.Reads) == 0 }))
	inputEnded := func() bool { return c.endedSources.Load() == int64(sources) }
	tick := time.NewTicker(c.settings.CheckpointEvery)
	defer tick.Stop()
	var soon <-chan time.Time
	earliest := time.Now()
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
		if err := c.advance(ctx, last, export.reply); err != nil {
			return err
		}
		soon, earliest = nil, began.Add(max(minGap, 4*time.Since(began)))
	}
	return nil
}

// advance takes and commits one checkpoint. If it is wanted for a savepoint, it
// is sent to export, or nil is if it fails.
func (c *Coordinator) advance(ctx context.Context, last bool, export chan<- *checkpoint.Manifest) error {
	if export != nil {
		c.exports.Add(1)
		c.exporters.Add(1)
		defer close(export)
	}
	taken, err := c.take(ctx, last)
	if err != nil {
		return fmt.Errorf("checkpoint %d: %w", c.last.ID+1, err)
	}
	c.last = taken.Manifest
	if err := c.pipeline.Commit(ctx, taken); err != nil {
		return err
	}
	if export != nil {
		export <- c.last
	}
	if c.exports.Load() > 0 {
		return nil // pruning could delete a checkpoint that is being read
	}
	if err := c.log.Prune(ctx, c.settings.KeepCheckpoints); err != nil {
		c.settings.Logger.Warn("old checkpoints could not be deleted, and will be tried again after the next", "cause", err)
	}
	return nil
}

// take sends a barrier through the tasks, and publishes what they hand in.
func (c *Coordinator) take(ctx context.Context, last bool) (taken Checkpoint, _ error) {
	began := time.Now()
	b := &Barrier{ID: c.last.ID + 1, Last: last, parts: make(chan Part, len(c.job.Tasks())), clockSyncs: clockSyncs(c.job)}
	c.pipeline.InjectBarrier(b)
	parts, err := b.collect(ctx)
	if err != nil {
		return taken, err
	}
	var inputs [][]checkpoint.Input
	for _, p := range parts {
		inputs, taken.Snapshots, taken.Stats.Pause = append(inputs, p.Inputs), append(taken.Snapshots, p.State), max(taken.Stats.Pause, p.Pause)
	}
	m, err := c.job.Store(ctx, taken.Snapshots)
	if err != nil {
		return taken, err
	}
	m.Job, m.Origin, m.Ancestors = c.last.Job, c.last.Origin, c.last.Ancestors
	m.ID, m.Time, m.Inputs, m.Outputs = b.ID, time.Now(), slices.Concat(inputs...), c.outputs(parts)
	m.Finished = !slices.ContainsFunc(m.Inputs, func(in checkpoint.Input) bool { return !in.Done })
	if err := c.log.Publish(ctx, m); err != nil {
		return taken, err
	}
	taken.Manifest, taken.Stats.ID, taken.Stats.Time, taken.Stats.Duration = m, m.ID, m.Time, time.Since(began)
	taken.Stats.Bytes, taken.Stats.UploadedBytes = m.Size(c.last)
	return taken, nil
}

// outputs gathers the receipts of each topic that has any.
func (c *Coordinator) outputs(parts []Part) (outputs []checkpoint.Output) {
	for _, topic := range c.job.Plan().Outputs {
		out := checkpoint.Output{Topic: topic.Topic}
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

// ErrClosed says that a run was over before it could take a checkpoint to export.
var ErrClosed = errors.New("the coordinator is closed")

// An exportRequest asks for a checkpoint. Whoever gets the reply must call exported.
type exportRequest struct {
	stop  bool
	reply chan *checkpoint.Manifest
}

// Export has a checkpoint taken and committed, and calls read with it. No checkpoint
// is deleted until read returns. If stop is set, the job stops at that checkpoint.
func (c *Coordinator) Export(ctx context.Context, stop bool, read func(*checkpoint.Manifest) error) error {
	reply := make(chan *checkpoint.Manifest, 1)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.closed:
		return ErrClosed
	case c.exportRequests <- exportRequest{stop, reply}:
	}
	select {
	case <-ctx.Done():
		go func() {
			<-reply
			c.exported()
		}()
		return ctx.Err()
	case m := <-reply:
		defer c.exported()
		if m == nil {
			return errors.New("the job failed before its checkpoint was committed; Run returns the cause")
		}
		return read(m)
	}
}

func (c *Coordinator) exported() {
	c.exports.Add(-1)
	c.exporters.Done()
}

// AwaitExports returns once no checkpoint is being read. It follows [Coordinator.Run].
func (c *Coordinator) AwaitExports() { c.exporters.Wait() }

// Close fails the calls of [Coordinator.Export] that still wait, and any later ones.
func (c *Coordinator) Close() { close(c.closed) }
