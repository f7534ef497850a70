package reshuffle

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// findUneven returns the inputs that have to be shuffled because they meet others with
// another partition count, and the count of the state that they go to. That is the
// one that the state has or, if it is new, the highest.
func (d *Detector) findUneven(ctx context.Context, p *plan.Physical, topics map[string]admin.Topic) (map[string]int, error) {
	found := map[string]int{}
	for _, sub := range p.Subtopologies {
		inputs, counts := sub.PartitionedInputs(), []int(nil)
		for _, topic := range inputs {
			counts = append(counts, topics[topic].Partitions)
		}
		var kept []int
		for _, stage := range sub.Stages {
			if n := p.Pinned[stage.ID]; n > 0 {
				counts, kept = append(counts, n), append(kept, n)
			}
		}
		if len(inputs) == 0 || slices.Min(counts) == slices.Max(counts) {
			continue
		}
		var names []string
		for _, st := range sub.Stores {
			names = append(names, st.Changelog)
		}
		changelogs, err := d.cluster.Describe(ctx, names...)
		if err != nil {
			return nil, err
		}
		for _, changelog := range changelogs {
			kept = append(kept, changelog.Partitions)
		}
		if len(kept) > 0 {
			if slices.Min(kept) != slices.Max(kept) {
				continue // No count suits all its stores, so [plan.Partition] refuses it.
			}
			counts = kept
		}
		for _, topic := range inputs {
			if n := slices.Max(counts); topics[topic].Partitions != n && p.Reshuffled[topic] == 0 {
				found[topic] = n
			}
		}
	}
	return found, nil
}

// RecordUneven keeps the shuffles that findUneven has added, whatever becomes of the
// counts. It follows the checks of a start, so that a refusal changes nothing.
func (d *Detector) RecordUneven(ctx context.Context) error {
	recorded := d.reshuffles()
	for _, topic := range slices.Sorted(maps.Keys(d.plan.Reshuffled)) {
		if recorded[topic] == 0 {
			if err := d.recordReshuffle(ctx, topic, d.plan.Reshuffled[topic], "it meets an input with another partition count"); err != nil {
				return err
			}
		}
	}
	return nil
}
