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
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Windows reads the windows that a store still holds into memory. It needs the
// topology, because how they are kept depends on the operator that has the store.
func Windows[K comparable, V any](ctx context.Context, s *Savepoint, topology *millrace.Topology, store millrace.WindowStore[K, V]) (_ map[millrace.Windowed[K]]V, err error) {
	defer func() { err = failed(err) }()
	t, done, err := s.load(ctx, topology, store.Name)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, done()) }()
	defer state.Recover(&err)
	rows := task.Store[*op.WindowRows[K, V]](t, store.Name)
	if rows == nil || *rows == nil {
		return nil, fmt.Errorf("store %q has another kind or other types in the topology; declare it once and use that", store.Name)
	}
	windows := map[millrace.Windowed[K]]V{}
	(*rows).Each(func(k K, start, end int64, v V) {
		windows[millrace.Windowed[K]{Key: k, Start: task.UTC(start), End: task.UTC(end)}] = v
	})
	return windows, nil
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
	from.Stores = slices.DeleteFunc(slices.Clone(from.Stores), func(part checkpoint.Store) bool { return !within(name, part.Name) })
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
		Output:  func(_ *job.Task, out *graph.Output) any { return out.Box(func(_, _ any, _ *task.Meta) {}) },
	})
	if err != nil {
		return nil, nil, err
	}
	return j.Stages[stage.ID][0].Task, j.Close, nil
}
