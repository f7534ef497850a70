// Package reshuffle finds the inputs whose keys are not in the partitions of their state,
// and records that they have to go through a repartition topic.
package reshuffle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A Detector serves the sessions of one run, in turn.
type Detector struct {
	base     *plan.Physical // the plan with no such shuffles
	cluster  *admin.Cluster
	progress *app.Progress
	plan     *plan.Partitioned // the present session's

	// probed has the ends up to which earlier sessions have looked for misplaced keys.
	probed  map[admin.TopicPartition]int64
	probing atomic.Bool

	// formats has the [Detector.sharedFormat] of each co-partitioned stage, by its first input.
	formats   map[string]*types.KeyFormat
	formatsMu sync.Mutex

	layoutRecorded bool  // the progress log has all of the plan's layout
	layoutChecked  int64 // the log's version when it last had not
}

// NewDetector takes the plan of the topology as it was written.
func NewDetector(base *plan.Physical, c *admin.Cluster, p *app.Progress) *Detector {
	return &Detector{base: base, cluster: c, progress: p, formats: map[string]*types.KeyFormat{}}
}

func reshuffleName(topic string) string { return "reshuffle/" + topic }

// Misplaced reports whether a key is in another partition, of so many, than Java's
// producer would choose. No partition is wrong for a record with no key.
func Misplaced(key []byte, partition int32, partitions int) bool {
	return key != nil && types.Murmur2(key)%uint32(partitions) != uint32(partition)
}

// reshuffles returns the inputs that the application has decided to shuffle.
func (d *Detector) reshuffles() map[string]int {
	found := map[string]int{}
	for _, topic := range d.base.InputTopics() {
		if numbers := d.progress.Get(reshuffleName(topic)); len(numbers) > 0 {
			found[topic] = int(numbers[0])
		}
	}
	return found
}

// Plan begins a session. It returns the partitioned plan, with the shuffles that its inputs need.
func (d *Detector) Plan(ctx context.Context, topics map[string]admin.Topic, recorded *plan.Metadata) (*plan.Partitioned, error) {
	layout, err := progress.Document[plan.Layout](d.progress.Log, plan.LayoutKey)
	if err != nil {
		return nil, err
	}
	replan := func(found map[string]int) (*plan.Physical, error) {
		return d.base.Replan(found, topics, plan.AssignNames(d.base.Plan, recorded), *layout)
	}
	p, err := replan(d.reshuffles())
	if err != nil {
		return nil, err
	}
	*layout, err = p.Propose(recorded, topics, func(in *graph.Input) (*types.KeyFormat, error) {
		return d.learnFormat(ctx, in, topics[in.Topic].Partitions)
	})
	if err == nil && !p.Layout.Covers(*layout) {
		p, err = replan(p.Reshuffled)
	}
	if err == nil {
		err = d.checkGrowth(ctx, p, topics, recorded)
	}
	if err != nil {
		return nil, err
	}
	found, err := d.findUneven(ctx, p, topics)
	if len(found) > 0 {
		maps.Copy(found, p.Reshuffled)
		p, err = replan(found)
	}
	if err == nil {
		d.plan, err = plan.Partition(p, topics, recorded)
	}
	d.layoutRecorded, d.layoutChecked = false, 0
	return d.plan, err
}

// checkGrowth shuffles an input that has gained partitions since its state was made.
func (d *Detector) checkGrowth(ctx context.Context, p *plan.Physical, topics map[string]admin.Topic, recorded *plan.Metadata) error {
	changelogs := map[string]string{} // one for each input whose state is in place
	for _, l := range p.NamedLinks {
		for _, st := range p.StageStores[l.To.ID] {
			for _, in := range l.From.Inputs {
				if (l.Route == graph.Forward || l.Route == graph.ForwardAny) && recorded.Topics[st.Changelog] != "" && recorded.Topics[in.Topic] == topics[in.Topic].ID {
					changelogs[in.Topic] = st.Changelog
				}
			}
		}
	}
	kept, err := d.cluster.Describe(ctx, slices.Compact(slices.Sorted(maps.Values(changelogs)))...)
	if err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(changelogs)) {
		if had, has := kept[changelogs[topic]].Partitions, topics[topic].Partitions; had > 0 && has > had && p.Reshuffled[topic] == 0 {
			return d.reshuffle(ctx, topic, had, fmt.Sprintf("it has gone from %d to %d partitions", had, has))
		}
	}
	return nil
}

// reshuffle records that an input has to be shuffled, and returns the error that
// ends the session.
func (d *Detector) reshuffle(ctx context.Context, topic string, partitions int, why string) error {
	found := d.reshuffles()
	if found[topic] == 0 {
		found[topic] = partitions
		if _, err := d.base.Replan(found, nil, nil, plan.Layout{}); err != nil {
			return err
		}
		if err := d.recordReshuffle(ctx, topic, partitions, why); err != nil {
			return err
		}
	}
	return admin.Retriable(fmt.Errorf("input %q has to be shuffled: %s", topic, why))
}

// recordReshuffle writes in no transaction: the record is true whoever writes it,
// and the other instances should not have to wait for it.
func (d *Detector) recordReshuffle(ctx context.Context, topic string, partitions int, why string) error {
	name := reshuffleName(topic)
	if err := d.progress.WriteNow(ctx, name, progress.Entry{}.Reset().Add(name, int64(partitions))); err != nil {
		return err
	}
	d.progress.Assume(name, int64(partitions))
	d.cluster.Config.Logger.Info("an input will go through a repartition topic from now on", "topic", topic, "cause", why)
	return nil
}

// Report takes a record that is in the wrong one of so many partitions. It records that
// its input has to be shuffled, and returns the error that ends the session.
func (d *Detector) Report(ctx context.Context, origin task.Origin, offset int64, partitions int) error {
	why := fmt.Sprintf("the key at partition %s, offset %d is not in the partition that murmur2 gives", origin.Partition, offset)
	return d.reshuffle(ctx, origin.Topic, partitions, why)
}

// Check ends the session if another instance has decided on a shuffle. What
// is not committed may have missed the records that were in the wrong place.
func (d *Detector) Check() error {
	for topic := range d.reshuffles() {
		if d.plan.Reshuffled[topic] == 0 {
			return admin.Retriable(fmt.Errorf("input %q has to be shuffled, as another instance has found", topic))
		}
	}
	return d.checkLayout()
}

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
