package backfill

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// Plan returns the backfill that recorded metadata needs, if any.
func Plan(ctx context.Context, env *app.Env, recorded *plan.Metadata) (*graph.Backfill, error) {
	saved := graph.Saved{Stores: slices.Collect(maps.Keys(recorded.Stores)), Lineage: recorded.Lineage, DropUnclaimed: env.Settings.DropUnclaimedState}
	inputs := env.Plan.InputTopics()
	for topic := range recorded.Topics {
		if !slices.Contains(inputs, topic) {
			saved.Read = append(saved.Read, topic)
		}
	}
	for _, topic := range inputs {
		if slices.ContainsFunc(env.Plan.Partitions(topic), func(tp admin.TopicPartition) bool { return env.Progress.Position(progress.PositionName(tp)) > 0 }) {
			saved.Read = append(saved.Read, topic)
		}
	}
	if recorded.Lineage != nil {
		return env.Plan.Upgrade(saved)
	}
	var err error
	if saved.Unwritten, err = Unwritten(ctx, env); err != nil {
		return nil, err
	}
	return env.Plan.Upgrade(saved)
}

// Unwritten returns the outputs that have nothing, but for what an interrupted backfill wrote.
func Unwritten(ctx context.Context, env *app.Env) (topics []string, err error) {
	earlier, err := progress.Document[backfillProgress](env.Progress.Log, backfillKey)
	if err != nil {
		return nil, err
	}
	for _, out := range env.Plan.Outputs {
		ends, err := env.Cluster.AwaitOffsets(ctx, admin.LogEnd, env.Plan.Partitions(out.Topic)...)
		if err != nil {
			return nil, err
		}
		if slices.Max(slices.Collect(maps.Values(ends))) == 0 || slices.Contains(earlier.Topics, out.Topic) {
			topics = append(topics, out.Topic)
		}
	}
	return topics, nil
}
