package kafka

import (
	"context"
	"maps"
	"slices"
)

// uneven returns the inputs that have to be shuffled because they meet others with
// another partition count, and the count of the state that they go to. That is the
// one that the state has or, if it is new, the highest.
func (s *session) uneven(ctx context.Context, b *blueprint, topics map[string]topicInfo) (map[string]int, error) {
	found := map[string]int{}
	for _, u := range b.units {
		inputs, counts := u.partitionedInputs(), []int(nil)
		for _, topic := range inputs {
			counts = append(counts, topics[topic].partitions)
		}
		var kept []int
		for _, stage := range u.stages {
			if n := b.pinned[stage.ID]; n > 0 {
				counts, kept = append(counts, n), append(kept, n)
			}
		}
		if len(inputs) == 0 || slices.Min(counts) == slices.Max(counts) {
			continue
		}
		var names []string
		for _, st := range u.stores {
			names = append(names, st.topic)
		}
		changelogs, err := s.cluster.describe(ctx, names...)
		if err != nil {
			return nil, err
		}
		for _, changelog := range changelogs {
			kept = append(kept, changelog.partitions)
		}
		if len(kept) > 0 {
			if slices.Min(kept) != slices.Max(kept) {
				continue // No count suits all its stores, so the layout refuses it.
			}
			counts = kept
		}
		for _, topic := range inputs {
			if n := slices.Max(counts); topics[topic].partitions != n && b.found[topic] == 0 {
				found[topic] = n
			}
		}
	}
	return found, nil
}

// partitionedInputs returns the topics of which each of the unit's tasks reads one partition.
func (u *unit) partitionedInputs() (topics []string) {
	for _, stage := range u.stages {
		for _, in := range stage.Inputs {
			if !in.Global && (!stage.Ordered || stage.Paired) {
				topics = append(topics, in.Topic)
			}
		}
	}
	return topics
}

// recordUneven keeps the shuffles that uneven has added, whatever becomes of the
// counts. It follows the checks of a start, so that a refusal changes nothing.
func (s *session) recordUneven(ctx context.Context) error {
	recorded := s.reshuffles()
	for _, topic := range slices.Sorted(maps.Keys(s.found)) {
		if recorded[topic] == 0 {
			if err := s.recordReshuffle(ctx, topic, s.found[topic], "it meets an input with another partition count"); err != nil {
				return err
			}
		}
	}
	return nil
}
