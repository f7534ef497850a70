package bound

import (
	"context"
	"slices"
	"sync"

	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// Sources are the bound sources of one task, of which it may have none.
type Sources struct {
	*source.Set
	env     *app.Env
	id      plan.TaskID
	origins *Origins

	start     map[string]source.Listing // by topic, until the stages have taken them
	committed map[string]source.Listing // as of the last Record
	stages    map[*graph.Stage]*source.Task
	running   sync.WaitGroup
}

const afresh = "another Application, or after millrace reset"

// NewSources returns some that have yet to be listed.
func NewSources(env *app.Env, id plan.TaskID, origins *Origins) *Sources {
	return &Sources{
		Set: source.NewSet(&env.Settings.Settings, afresh), env: env, id: id, origins: origins,
		start: map[string]source.Listing{}, committed: map[string]source.Listing{}, stages: map[*graph.Stage]*source.Task{},
	}
}

// Any reports whether the task reads any, once its stages have been added.
func (s *Sources) Any() bool { return len(s.stages) > 0 }

// Origin is for [task.Env]. Any goroutine may call it.
func (s *Sources) Origin(id uint32) (task.Origin, bool) {
	if o, ok := s.Discovered(id); ok || len(s.env.Plan.Bound.Sources) == 0 {
		return o, ok
	}
	return s.origins.find(id)
}

// List asks each source for its partitions. The progress log must have the task's last commit.
func (s *Sources) List(ctx context.Context) (err error) {
	options := source.ListOptions{DropUnclaimed: s.env.Settings.DropUnclaimedState, Afresh: afresh}
	for _, stage := range s.id.Stages {
		for _, topic := range s.env.Plan.SourcesOf(stage) {
			if s.committed[topic], err = Saved(s.env.Progress.Log, topic, plan.SourceName(stage.Input(topic), s.id)); err != nil {
				return err
			}
			if s.start[topic], err = s.env.Plan.Bound.Sources[topic].List(ctx, s.committed[topic], options); err != nil {
				return err
			}
		}
	}
	return nil
}

// AddStage returns what reads a stage's sources, or nil if it has none.
func (s *Sources) AddStage(stage *graph.Stage, t *task.Task) *source.Task {
	for _, topic := range s.env.Plan.SourcesOf(stage) {
		if s.stages[stage] == nil {
			s.stages[stage] = s.NewTask(t, stage, t.Wake)
		}
		s.Assign(s.env.Plan.Bound.Sources[topic], s.start[topic], s.stages[stage])
		delete(s.start, topic)
	}
	return s.stages[stage]
}

// Run has them read until ctx ends. It gives fail any error before that.
func (s *Sources) Run(ctx context.Context, fail func(error)) {
	s.Start(ctx, func(f func() error) {
		s.running.Go(func() {
			job.Guard(f, func(err error) {
				if err != nil && ctx.Err() == nil {
					fail(err)
				}
			})
		})
	})
}

// Record adds the positions that have moved to the transaction, and reports whether any has.
func (s *Sources) Record(to *txn.Producer) (wrote bool) {
	for stage, t := range s.stages {
		var saved checkpoint.Manifest
		saved.Inputs, saved.Discovering = t.Save()
		for _, topic := range s.env.Plan.SourcesOf(stage) {
			now := source.Saved(&saved, topic)
			wrote = Write(to, plan.SourceName(stage.Input(topic), s.id), s.committed[topic], now) || wrote
			s.committed[topic] = now
		}
	}
	return wrote
}

// Acknowledge follows the commit of what [Sources.Record] has written.
func (s *Sources) Acknowledge(ctx context.Context) {
	var inputs []checkpoint.Input
	for topic, l := range s.committed {
		if s.env.Plan.Bound.Sources[topic].Acknowledges() {
			inputs = append(inputs, l.Partitions...)
		}
	}
	s.Committed(ctx, inputs)
}

// Export returns a savepoint's record of the positions that have been committed. Of the
// copies of a global table, only the first has any.
func (s *Sources) Export() (inputs []checkpoint.Input, discovering []string) {
	stages := slices.DeleteFunc(slices.Clone(s.id.Stages), func(stage *graph.Stage) bool { return stage.Global() && s.env.Plan.FirstTask(stage) != s.id })
	for _, topic := range s.env.Plan.SourcesOf(stages...) {
		for _, in := range s.committed[topic].Partitions {
			in.Bound = true
			inputs = append(inputs, in)
		}
		if s.committed[topic].Discovering {
			discovering = append(discovering, topic)
		}
	}
	return inputs, discovering
}

// Close follows the end of the context of [Sources.Run].
func (s *Sources) Close() error {
	s.running.Wait()
	return s.Set.Close()
}
