// Package source reads the sources of a job. Other goroutines read and decode rows
// ahead of each task, and its [Task] pushes them, in time order where the plan needs
// that. A topic with many partitions shares a pool of Readers. A [Set] is the Tasks
// whose positions are committed together.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/runenv"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Source is a [connector.Source] bound to a topic, without its types.
type Source struct {
	udf.Source
	Topic string

	// Inner is the user's value beneath any wrappers, which may have further methods.
	Inner any

	// Connection is nil unless it is a [connector.Transactional].
	Connection connector.Connection

	// RefuseSenders is set only for an Inbox. It is called if the input has ended in an
	// earlier run, so that no more records can count.
	RefuseSenders func()

	row          *types.Type
	record       *types.Type // of its values if they are [millrace.Record]s, and else nil
	locator      connector.Locator
	acknowledger connector.Acknowledger
	bounded      bool // see [runenv.Bounded]
}

// New returns a Source that reads from s.
func New(topic string, s udf.Source, inner any) *Source {
	b, ok := inner.(runenv.Bounded)
	from := &Source{Source: s, Topic: topic, Inner: inner, row: types.For(s.Row), bounded: ok && b.Bounded()}
	from.locator, _ = inner.(connector.Locator)
	from.acknowledger, _ = inner.(connector.Acknowledger)
	if t, ok := inner.(connector.Transactional); ok {
		from.Connection = t.Connection()
	}
	return from
}

// Unwrap returns the source or Reader beneath any that wrap it.
func Unwrap(v any) any {
	if w, ok := v.(interface{ Wrapped() any }); ok {
		return Unwrap(w.Wrapped())
	}
	return v
}

// InProcess is embedded in a source that only its own process can feed.
type InProcess struct{}

func (InProcess) inProcess() {}

// InProcess reports whether the source embeds an [InProcess].
func (s *Source) InProcess() bool {
	_, ok := s.Inner.(interface{ inProcess() })
	return ok
}

// Check finds the mistakes that show before the source is used.
func (s *Source) Check() error {
	switch {
	case s.Connection == nil:
	case !reflect.ValueOf(s.Connection).Comparable():
		return fmt.Errorf("the Connection of topic %q is a %T, which cannot be compared with others; return a pointer", s.Topic, s.Connection)
	case s.discoverEvery() > 0:
		return fmt.Errorf("the source of topic %q has a Connection, so no partitions may appear in it; have its DiscoverEvery return zero", s.Topic)
	}
	return nil
}

// Acknowledges reports whether the source is told what has been committed, and so may release it.
func (s *Source) Acknowledges() bool { return s.acknowledger != nil }

// discoverEvery is zero unless more partitions can appear.
func (s *Source) discoverEvery() time.Duration {
	if d, ok := s.Inner.(connector.Discoverer); ok {
		return max(d.DiscoverEvery(), 0)
	}
	return 0
}

// OfRecords says that the values of its rows are [millrace.Record]s.
func (s *Source) OfRecords() { s.record = types.For(s.Row.Field(rowValue).Type) }

// Pooled reports whether so many partitions are opened only a few at a time.
func (s *Source) Pooled(partitions int) bool {
	return s.Connection == nil && (partitions > fewPartitions || partitions > fewFiles && s.bounded)
}

// Replayable reports whether it can be read again from an older checkpoint. An Inbox
// cannot: its senders have been told that it has their records.
func (s *Source) Replayable() bool { return s.RefuseSenders == nil }

// Origin describes one of its partitions.
func (s *Source) Origin(partition string) task.Origin {
	o := task.Origin{Topic: s.Topic, Partition: partition}
	if s.locator != nil {
		o.Locate = func(offset int64) string { return s.locator.Locate(partition, offset) }
	}
	return o
}

// Try opens a partition at a position, and closes it again.
func (s *Source) Try(ctx context.Context, partition, position string) error {
	if s.RefuseSenders != nil {
		return nil // It is this process's own, and opening it lets senders in.
	}
	reader, err := s.Open(ctx, partition, position)
	if err != nil {
		return err
	}
	// Followed files are opened only by a Read, which moves no saved position.
	if _, exact := reader.Cursor.(connector.Bookmarker); exact && s.Connection == nil {
		if _, err = reader.Read(ctx, s.row.New(), 1); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	return errors.Join(err, reader.Close())
}

// grown reports whether a partition has rows after a saved position.
func (s *Source) grown(ctx context.Context, saved checkpoint.Input) (_ bool, err error) {
	if s.RefuseSenders != nil {
		s.RefuseSenders()
		return false, nil
	}
	reader, err := s.Open(ctx, saved.Partition, saved.Position)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	if s.Connection != nil {
		return false, nil // It may be read only together with the others.
	}
	n, err := reader.Read(ctx, s.row.New(), 1)
	if errors.Is(err, io.EOF) {
		return n > 0, nil
	}
	return true, err
}

// inputChanged returns the error for an input that no longer matches what the job has
// read of it. afresh is the runtime's way to start over.
func inputChanged(afresh, format string, args ...any) error {
	return fmt.Errorf("%w: %s; put the input back as it was, or process it afresh with %s", connector.ErrInputChanged, fmt.Sprintf(format, args...), afresh)
}
