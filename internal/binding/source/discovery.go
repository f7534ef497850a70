package source

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A discovery lists the partitions of a [connector.Discoverer] while the job runs, and
// gives the new ones to its tasks.
//
// A new partition may go on where another has ended. So one that ends keeps its
// watermark in its task's placeholder until a listing has begun and finished since, and
// the new ones go to the tasks that hold the lowest. A topic that has none left holds
// event time as a quiet partition would, at the highest that any reached.
type discovery struct {
	source *Source
	inputs []*input      // one for each task
	ends   chan struct{} // a token when a partition has ended

	mu      sync.Mutex
	known   map[string]*partition
	highest int64 // of the watermarks at which partitions have ended
	closed  bool  // no more can appear
}

// discovering is one task's share of a discovery, which guards what both use.
type discovering struct {
	discovery *discovery // nil unless more partitions may appear
	news      atomic.Bool
	found     []*partition // that the task has yet to take
	live      int          // its partitions that have not ended

	// The lowest watermarks of those that ended before the present listing began, and since.
	endedBefore, endedSince int64

	// These belong to the task.
	placeholder task.Placeholder
	vacated     []*task.SourcePartition
}

func (in *discovering) hold() int64 { return min(in.endedBefore, in.endedSince) }

func newDiscovery(from *Source, inputs []*input) *discovery {
	d := &discovery{source: from, inputs: inputs, ends: make(chan struct{}, 1), known: map[string]*partition{}, highest: state.MinTime}
	for _, in := range inputs {
		t := in.owner
		in.discovery, in.endedSince, in.placeholder = d, state.End, task.NewPlaceholder(t.task, in.Topic)
		t.discovering = append(t.discovering, in)
		for _, p := range t.partitions {
			if p.input != in {
				continue
			}
			if d.known[p.saved.Partition] = p; !p.saved.Done {
				in.live++
			} else if len(p.saved.Watermark) > 0 {
				d.highest = max(d.highest, p.saved.Watermark[0])
			}
		}
	}
	d.liftHolds()
	for _, in := range inputs {
		in.placeholder.Hold(in.hold())
	}
	return d
}

// run lists the partitions at the source's interval, and soon after one has ended.
func (d *discovery) run(ctx context.Context) error {
	for took, last := time.Duration(0), false; !last; {
		every := d.source.discoverEvery()
		rest := min(every, max(PollEvery, 10*took)) // Many may end at once.
		if !sleep(ctx, rest, nil) || !sleep(ctx, every-rest, d.ends) {
			return nil
		}
		began := time.Now()
		last = d.source.discoverEvery() == 0
		if err := d.list(ctx, last); err != nil {
			return fmt.Errorf("input %q: %w", d.source.Topic, err)
		}
		took = time.Since(began)
	}
	return nil
}

// sleep waits for a time or a token, and reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration, token <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-token:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func (d *discovery) list(ctx context.Context, last bool) error {
	d.mu.Lock()
	for _, in := range d.inputs {
		in.endedBefore, in.endedSince = in.hold(), state.End
	}
	d.mu.Unlock()
	names, err := d.source.Partitions(ctx)
	if err != nil {
		return err
	}
	listed, err := distinct(names)
	if err != nil {
		return err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	changed := last
	for name, p := range d.known {
		_, there := listed[name]
		changed = p.unlisted.Swap(!there) == there || changed
	}
	for _, name := range names {
		if d.known[name] == nil {
			in := d.choose()
			p := &partition{input: in, saved: cursor{Partition: name}}
			d.known[name], in.found, changed = p, append(in.found, p), true
			in.live++
		}
	}
	if changed = d.liftHolds() || changed; changed {
		d.closed = last
		for _, in := range d.inputs {
			in.news.Store(true)
			in.owner.wake()
		}
	}
	return nil
}

// choose returns the least busy of the tasks that hold event time furthest back.
func (d *discovery) choose() *input {
	best := d.inputs[0]
	for _, in := range d.inputs {
		if in.hold() < best.hold() || in.hold() == best.hold() && in.live < best.live {
			best = in
		}
	}
	return best
}

// liftHolds follows a listing, and reports whether it has changed any.
func (d *discovery) liftHolds() (changed bool) {
	hold := state.End
	if !slices.ContainsFunc(d.inputs, func(in *input) bool { return in.live > 0 }) {
		hold = d.highest
	}
	for _, in := range d.inputs {
		changed, in.endedBefore = changed || in.endedBefore != hold, hold
	}
	return changed
}

// The rest runs in the task.

// noteEnd comes with the end of one of the input's partitions.
func (in *input) noteEnd(watermark int64) {
	d := in.discovery
	d.mu.Lock()
	defer d.mu.Unlock()
	in.live--
	in.endedSince, d.highest = min(in.endedSince, watermark), max(d.highest, watermark)
	in.placeholder.Hold(in.hold())
	notify(d.ends)
}

// takeNews takes in the last listing, and reports whether that was the very last.
func (in *input) takeNews() (closed bool) {
	if !in.news.Load() {
		return false
	}
	d, t := in.discovery, in.owner
	d.mu.Lock()
	in.news.Store(false)
	found, hold, closed := in.found, in.hold(), d.closed
	in.found = nil
	d.mu.Unlock()
	for _, p := range found {
		in.adopt(p)
	}
	for _, p := range t.dedicated {
		p.sourcePartition.Vanished(p.unlisted.Load())
	}
	if in.placeholder.Hold(hold); closed {
		in.placeholder.End()
	}
	return closed
}

func (in *input) adopt(p *partition) {
	t, name := in.owner, p.saved.Partition
	if n := len(in.vacated); n > 0 {
		p.sourcePartition, in.vacated = in.vacated[n-1].Replace(name), in.vacated[:n-1]
	} else {
		p.sourcePartition = task.NewSourcePartition(t.task, in.Topic, name, nil)
	}
	p.sourcePartition.Raw = p.raw
	in.append(p)
	p.dedicate(batchRows(len(t.dedicated) + 1))
	p.spawnReader()
}

// forget drops a partition whose end an earlier commit has had, and which its source no
// longer lists. It reports whether it has.
func (p *partition) forget() bool {
	if !p.endSaved || !p.unlisted.Load() {
		return false
	}
	d, t, name := p.discovery, p.owner, p.saved.Partition
	d.mu.Lock()
	defer d.mu.Unlock()
	// The last one stays, as the proof that the topic has been read.
	if !p.unlisted.Load() || len(d.known) == 1 {
		return false
	}
	delete(d.known, name)
	t.set.discovered.Delete(task.FindOrigin(t.task.Origins, p.Topic, name))
	t.statuses[ended]--
	if p.sourcePartition != nil {
		p.sourcePartition.Forget()
		p.vacated = append(p.vacated, p.sourcePartition)
		t.dedicated = slices.DeleteFunc(t.dedicated, func(other *partition) bool { return other == p })
	}
	return true
}
