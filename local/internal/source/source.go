// Package source reads the sources of an embedded job. Other goroutines read and
// decode rows ahead of each task, and its [Task] pushes them, in time order where
// the plan needs that. A topic with many partitions shares a pool of Readers.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/runenv"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Source is a [connector.Source] bound to a topic, without its types.
type Source struct {
	udf.Source

	// RefuseSenders is set only for an Inbox. It is called if the input has ended in an
	// earlier run, so that no more records can count.
	RefuseSenders func()

	row     *types.Type
	record  *types.Type // of its values if they are [millrace.Record]s, and else nil
	locator connector.Locator
	bounded bool // see [runenv.Bounded]
}

// New returns a Source that reads from s. inner is the user's value beneath any
// wrappers, which may have further methods.
func New(s udf.Source, inner any) *Source {
	locator, _ := inner.(connector.Locator)
	b, ok := inner.(runenv.Bounded)
	return &Source{Source: s, row: types.For(s.Row), locator: locator, bounded: ok && b.Bounded()}
}

// OfRecords says that the values of its rows are [millrace.Record]s.
func (s *Source) OfRecords() { s.record = types.For(s.Row.Field(rowValue).Type) }

// Pooled reports whether so many partitions are opened only a few at a time.
func (s *Source) Pooled(partitions int) bool {
	return partitions > fewPartitions || partitions > fewFiles && s.bounded
}

// Replayable reports whether it can be read again from an older checkpoint. An Inbox
// cannot: its senders have been told that it has their records.
func (s *Source) Replayable() bool { return s.RefuseSenders == nil }

// Locator returns what words the place of a row in a partition, or nil.
func (s *Source) Locator(partition string) func(int64) string {
	if s.locator == nil {
		return nil
	}
	return func(offset int64) string { return s.locator.Locate(partition, offset) }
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
	if _, exact := reader.Cursor.(connector.Bookmarker); exact {
		if _, err = reader.Read(ctx, s.row.New(), 1); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	return errors.Join(err, reader.Close())
}

// Grown reports whether a partition has rows after a saved position.
func (s *Source) Grown(ctx context.Context, saved checkpoint.Input) (_ bool, err error) {
	if s.RefuseSenders != nil {
		s.RefuseSenders()
		return false, nil
	}
	reader, err := s.Open(ctx, saved.Partition, saved.Position)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	n, err := reader.Read(ctx, s.row.New(), 1)
	if errors.Is(err, io.EOF) {
		return n > 0, nil
	}
	return true, err
}

// InputChanged returns the error for an input that no longer matches what the job in
// a state directory has read of it.
func InputChanged(stateDir, format string, args ...any) error {
	return fmt.Errorf("%w: %s; put the input back as it was, or process it afresh with a state directory other than %s",
		connector.ErrInputChanged, fmt.Sprintf(format, args...), stateDir)
}
