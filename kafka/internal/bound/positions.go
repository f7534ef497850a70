// Package bound runs the sources and sinks that are bound to an application's topics.
// Their positions and receipts are documents of the progress log, so they commit in the
// transaction of their task.
package bound

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A position is the document of one partition. Each has its own, so that a commit writes
// only those that have moved.
type position struct {
	Position  string  `json:"position"`
	Skip      int     `json:"skip,omitempty"`
	Done      bool    `json:"done,omitempty"`
	Reached   int64   `json:"reached,omitempty"`
	Watermark []int64 `json:"watermark,omitempty"`
}

func positionOf(in checkpoint.Input) position {
	return position{in.Position, in.Skip, in.Done, in.Reached, in.Watermark}
}

func (p position) equal(q position) bool {
	return p.Position == q.Position && p.Skip == q.Skip && p.Done == q.Done && p.Reached == q.Reached && slices.Equal(p.Watermark, q.Watermark)
}

// The name of a source is that of [plan.SourceName]. The document of the source itself
// is there while it may gain partitions.

func sourceKey(name string) string               { return progress.SourcePrefix + name }
func partitionKey(name, partition string) string { return sourceKey(name) + "/" + partition }

// Saved returns the positions that have been committed under a name.
func Saved(log *progress.Log, topic, name string) (source.Listing, error) {
	discovering, err := progress.Document[bool](log, sourceKey(name))
	if err != nil {
		return source.Listing{}, err
	}
	saved, prefix := source.Listing{Discovering: *discovering}, partitionKey(name, "")
	for _, key := range log.Keys(prefix) {
		p, err := progress.Document[position](log, key)
		if err != nil {
			return saved, err
		}
		saved.Partitions = append(saved.Partitions, checkpoint.Input{
			Topic: topic, Partition: key[len(prefix):], Position: p.Position, Skip: p.Skip, Done: p.Done, Reached: p.Reached, Watermark: p.Watermark,
		})
	}
	return saved, nil
}

// Write writes what differs between two states of a source, and reports whether anything does.
func Write(to *txn.Producer, name string, before, now source.Listing) (wrote bool) {
	switch wrote = before.Discovering != now.Discovering; {
	case wrote && now.Discovering:
		to.WriteDocument(sourceKey(name), true)
	case wrote:
		to.DeleteDocument(sourceKey(name))
	}
	// They are nearly always in the same order.
	old, rest := before.Partitions, now.Partitions
	for ; len(old) > 0 && len(rest) > 0 && old[0].Partition == rest[0].Partition; old, rest = old[1:], rest[1:] {
		if p := positionOf(rest[0]); !p.equal(positionOf(old[0])) {
			to.WriteDocument(partitionKey(name, rest[0].Partition), p)
			wrote = true
		}
	}
	left := make(map[string]position, len(old))
	for _, in := range old {
		left[in.Partition] = positionOf(in)
	}
	for _, in := range rest {
		if p, had := left[in.Partition]; !had || !p.equal(positionOf(in)) {
			to.WriteDocument(partitionKey(name, in.Partition), positionOf(in))
			wrote = true
		}
		delete(left, in.Partition)
	}
	for partition := range left {
		to.DeleteDocument(partitionKey(name, partition))
	}
	return wrote || len(left) > 0
}

// Reached reports whether the rows of a partition before an offset have been committed.
func Reached(log *progress.Log, name, partition string, offset int64) bool {
	p, _ := progress.Document[position](log, partitionKey(name, partition)) // Its task reports the error.
	return p.Done || p.Reached >= offset
}

// Begun reports whether anything may have been read from the source of a topic.
func Begun(log *progress.Log, topic string) bool {
	saved, err := Saved(log, topic, topic)
	return err != nil || saved.Discovering || slices.ContainsFunc(saved.Partitions, checkpoint.Input.Begun)
}

// Origins finds the partitions that shuffled records have come from, which other tasks
// read. It is safe for concurrent use.
type Origins struct {
	env *app.Env
	ctx context.Context

	mu      sync.Mutex
	known   map[uint32]task.Origin
	unknown map[uint32]bool
}

// NewOrigins returns those of a session.
func NewOrigins(ctx context.Context, env *app.Env) *Origins {
	return &Origins{env: env, ctx: ctx, unknown: map[uint32]bool{}}
}

const (
	catchUpWithin = 2 * time.Second
	maxUnknown    = 1 << 12
)

func (o *Origins) find(id uint32) (task.Origin, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if origin, ok := o.known[id]; ok || o.unknown[id] {
		return origin, ok
	}
	// The partition's position was committed with the record, but may have yet to arrive.
	ctx, cancel := context.WithTimeout(o.ctx, catchUpWithin)
	defer cancel()
	_ = o.env.Progress.CatchUp(ctx, admin.LastStable) // The origin then stays unknown.
	o.known = map[uint32]task.Origin{}
	for _, key := range o.env.Progress.Keys(progress.SourcePrefix) {
		name, partition, isPartition := strings.Cut(key[len(progress.SourcePrefix):], "/")
		topic, _, _ := strings.Cut(name, "@")
		if from := o.env.Plan.Bound.Sources[topic]; from != nil && isPartition {
			o.known[task.FindOrigin(o.env.Plan.Origins, topic, partition)] = from.Origin(partition)
		}
	}
	origin, ok := o.known[id]
	if len(o.unknown) == maxUnknown {
		clear(o.unknown)
	}
	if !ok {
		o.unknown[id] = true
	}
	return origin, ok
}
