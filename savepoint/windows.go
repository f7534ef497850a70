package savepoint

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/op/window"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Windows reads the windows that a store still holds into memory. It needs the
// topology, because how they are kept depends on the operator that has the store.
func Windows[K comparable, V any](ctx context.Context, s *Savepoint, topology *millrace.Topology, store millrace.WindowStore[K, V]) (map[millrace.Windowed[K]]V, error) {
	windows := map[millrace.Windowed[K]]V{}
	err := s.eachWindow(ctx, topology, store.Name, graph.TypesOf[K, V](), func(k types.Ptr, start, end int64, v types.Ptr) {
		windows[millrace.Windowed[K]{Key: *(*K)(k), Start: task.UTC(start), End: task.UTC(end)}] = *(*V)(v)
	})
	if err != nil {
		return nil, err
	}
	return windows, nil
}

func (s *Savepoint) eachWindow(ctx context.Context, topology *millrace.Topology, name string, of graph.Types, visit func(k types.Ptr, start, end int64, v types.Ptr)) (err error) {
	defer func() { err = failed(err) }()
	t, done, err := s.load(ctx, topology, name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, done()) }()
	defer state.Recover(&err)
	rows := task.Store[*window.Rows](t, name)
	if rows == nil || *rows == nil || !of.Are((*rows).Key, (*rows).Value) {
		return fmt.Errorf("store %q has another kind or other types in the topology; declare it once and use that", name)
	}
	(*rows).Each(visit)
	return nil
}

// load restores one store into a topology with one partition, which is never
// run, and returns the task that has it.
func (s *Savepoint) load(ctx context.Context, topology *millrace.Topology, name string) (_ *task.Task, done func() error, _ error) {
	plan, err := graph.Of(topology).Plan()
	if err != nil {
		return nil, nil, err
	}
	stage := plan.StageOf(name)
	if stage == nil {
		return nil, nil, fmt.Errorf("the topology has no store %q", name)
	}
	from := *s.manifest
	from.Stores = slices.DeleteFunc(slices.Clone(from.Stores), func(part checkpoint.Store) bool { return !schema.Covers(name, part.Name) })
	if len(from.Stores) == 0 {
		return nil, nil, s.missing(name)
	}
	inputs := map[string][]task.Origin{}
	for _, stage := range plan.Stages {
		for _, in := range stage.Inputs {
			inputs[in.Topic] = []task.Origin{{Topic: in.Topic}}
		}
	}
	j, err := job.Open(ctx, job.Config{
		Settings: job.Settings{Partitions: 1, NoCache: true, Logger: slog.New(slog.DiscardHandler)},
		Plan:     plan, Inputs: inputs, Log: checkpoint.Open(checkpoint.InMemory()), From: &from, FromLog: s.log,
		Connect: func(*job.Task) (task.Transport, func()) { return nil, func() {} },
		Output:  func(*job.Task, *graph.Output) task.Consumer { return func(*task.Batch, types.Selection) {} },
	})
	if err != nil {
		return nil, nil, err
	}
	return j.Stages[stage.ID][0].Task, j.Close, nil
}
