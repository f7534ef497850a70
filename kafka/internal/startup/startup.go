// Package startup takes an application from its topology to where its tasks can run. It
// makes the internal topics, checks the topology against what the application has
// recorded, and records the new one.
package startup

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/reshuffle"
	"github.com/millrace-streams/millrace/kafka/internal/savepoint"
	"github.com/millrace-streams/millrace/kafka/internal/takeover"
)

// A Starter starts the sessions of one run, in turn.
type Starter struct {
	app.Env    // with the present session's plan
	base       *plan.Physical
	reshuffles *reshuffle.Detector

	prepared   map[string]admin.Topic // the user's topics, until the first session has taken them
	progressID string                 // that of the progress topic, once a session has seen it
}

// New takes an Env that has no Plan yet, and the plan of the topology as it was written.
func New(env app.Env, base *plan.Physical, reshuffles *reshuffle.Detector) *Starter {
	return &Starter{Env: env, base: base, reshuffles: reshuffles}
}

// Prepare finds the mistakes that should end a start at once, and makes the progress topic.
func (s *Starter) Prepare(ctx context.Context) error {
	if err := s.Cluster.Connect(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Cluster.Config.SetupTimeout())
	defer cancel()
	return s.Cluster.Config.GiveUp(s.Cluster.Config.Retry(ctx, func() error {
		topics, err := userTopics(ctx, s.Cluster, s.base)
		if err != nil {
			return err
		}
		s.prepared = topics
		return s.Cluster.EnsureTopics(ctx, topics, admin.ProgressKind, map[string]int{s.Progress.Partition.Topic: 1})
	}))
}

// Begin returns the application as a new session finds it, once all its topics exist.
func (s *Starter) Begin(ctx context.Context) (*app.Env, error) {
	if err := s.Cluster.Config.Retry(ctx, func() error { return s.planTasks(ctx) }); err != nil {
		return nil, err
	}
	s.prepared = nil
	return new(s.Env), nil
}

// planTasks partitions the plan, and makes its topics.
func (s *Starter) planTasks(ctx context.Context) (err error) {
	topics := s.prepared
	if topics == nil {
		if topics, err = userTopics(ctx, s.Cluster, s.base); err != nil {
			return err
		}
	}
	if err := admin.MostSevere(s.addInputSettings(ctx, topics), s.readProgress(ctx)); err != nil {
		return err
	}
	recorded, err := s.Progress.Metadata()
	if err != nil {
		return err
	}
	if s.Plan, err = s.reshuffles.Plan(ctx, topics, recorded); err != nil {
		return err
	}
	if err := s.checkProgress(ctx, recorded); err != nil {
		return err
	}
	if _, err := s.checkCompatible(ctx, recorded); err != nil {
		return err
	}
	if recorded.Fingerprint == "" {
		if err := takeover.Check(ctx, &s.Env, recorded); err != nil {
			return err
		}
	}
	if recorded.Fingerprint == "" && s.Settings.FromSavepoint != "" {
		if err := savepoint.Check(ctx, &s.Env); err != nil {
			return err
		}
	}
	starts, err := s.findStarts(ctx, recorded)
	if err == nil {
		err = s.keepStarts(ctx, starts)
	}
	if err != nil {
		return err
	}
	if err := s.reshuffles.RecordUneven(ctx); err != nil {
		return err
	}
	if err := s.reshuffles.Probe(ctx, recorded); err != nil {
		return err
	}
	changelogs, shuffles := s.Plan.InternalTopics()
	err = s.Cluster.EnsureTopics(ctx, topics, admin.ChangelogKind, changelogs)
	if err != nil && !admin.IsRetriable(err) {
		return err
	}
	return admin.MostSevere(err,
		s.Cluster.EnsureTopics(ctx, topics, admin.RepartitionKind, shuffles),
		s.Cluster.EnsureTopics(ctx, topics, admin.FenceKind, s.Plan.FenceTopics()),
		s.Cluster.EnsureTopics(ctx, topics, admin.ProgressKind, map[string]int{s.Progress.Partition.Topic: 1}))
}

// userTopics describes the inputs and outputs, which are the user's to create.
func userTopics(ctx context.Context, c *admin.Cluster, p *plan.Physical) (map[string]admin.Topic, error) {
	var outputs []string
	for _, out := range p.Outputs {
		if !out.Routed() && p.Bound.Sinks[out.Topic] == nil {
			outputs = append(outputs, out.Topic)
		}
	}
	names := slices.Concat(p.InputTopics(), outputs)
	topics, err := c.DescribeExpected(ctx, names...)
	if err != nil {
		return nil, err
	}
	var missing []error
	for _, name := range names {
		if _, ok := topics[name]; !ok {
			missing = append(missing, admin.MissingTopic(name, "Name"))
		}
	}
	if len(missing) > 0 {
		return nil, errors.Join(missing...)
	}
	return topics, c.AddSettings(ctx, topics, outputs...)
}

// addInputSettings goes on without those that it may not read. They spare checks,
// and are needed only where compaction has emptied the end of a partition.
func (s *Starter) addInputSettings(ctx context.Context, topics map[string]admin.Topic) error {
	for _, topic := range s.base.InputTopics() {
		if err := s.Cluster.AddSettings(ctx, topics, topic); admin.IsRetriable(err) {
			return err
		}
	}
	return nil
}
