package local

import (
	"context"
	"errors"
	"io"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/runenv"
	"github.com/millrace-streams/millrace/internal/task"
)

// A source is a [Source] bound to a topic, without its types.
type source interface {
	Partitions(ctx context.Context) ([]string, error)
	locator(partition string) func(offset int64) string

	// inbox returns nil unless the source is an [Inbox].
	inbox() inbox

	// try opens a partition at a position, and closes it again.
	try(ctx context.Context, partition, position string) error

	// grown reports whether a partition has rows after a saved position.
	grown(ctx context.Context, saved checkpoint.Input) (bool, error)

	// bounded reports whether the source is a [runenv.Bounded].
	bounded() bool

	// These give a runner some of the source's partitions.
	addDedicated(r *runner, reads []task.Origin, batchRows int)
	addPooled(r *runner, reads []task.Origin) *pool
}

type boundSource[K comparable, V, T any] struct {
	Source[T]
	fill func([]task.Record[K, V], []Row[T]) // sets records from rows, or the rows' errors
}

func bindSource[K comparable, V, T any](topic millrace.Topic[K, V], from Source[T], fill func([]task.Record[K, V], []Row[T])) Binding {
	b := Binding{topic: topic.Name, types: graph.TypesOf[K, V]()}
	if from != nil {
		b.source = boundSource[K, V, T]{from, fill}
	}
	return b
}

func (s boundSource[K, V, T]) locator(partition string) func(int64) string {
	if l, ok := unwrap(s.Source).(Locator); ok {
		return func(offset int64) string { return l.Locate(partition, offset) }
	}
	return nil
}

func (s boundSource[K, V, T]) bounded() bool {
	_, ok := unwrap(s.Source).(runenv.Bounded)
	return ok
}

func (s boundSource[K, V, T]) inbox() inbox {
	if in, ok := unwrap(s.Source).(*Inbox[T]); ok {
		return in
	}
	return nil
}

func (s boundSource[K, V, T]) grown(ctx context.Context, saved checkpoint.Input) (_ bool, err error) {
	if in := s.inbox(); in != nil {
		in.refuse(errEnded)
		return false, nil
	}
	reader, err := s.Open(ctx, saved.Partition, saved.Position)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	n, err := reader.Read(ctx, make([]Row[T], 1))
	if errors.Is(err, io.EOF) {
		return n > 0, nil
	}
	return true, err
}
