package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// An input is taken to be partitioned by murmur2 until one of its records shows that
// it is not. Whoever sees that writes it in the ledger, with the partition count
// that the input's state has. Every instance then drops what it has not committed,
// and joins again with a plan that shuffles the input to that same state.

// reshuffling is what a blueprint has changed for such inputs.
type reshuffling struct {
	found map[string]int // by input, the partition count of its state

	// These are by stage.
	pinned   map[int]int // the task count that it had before it was shuffled to
	revision map[int]int // counts the changes to how it sends
}

func reshuffleName(topic string) string { return "reshuffle/" + topic }

// misplaced reports whether a key is in another partition, of so many, than Java's
// producer would choose. No partition is wrong for a record with no key.
func misplaced(key []byte, partition int32, partitions int) bool {
	return key != nil && typeinfo.Murmur2(key)%uint32(partitions) != uint32(partition)
}

// reshuffles returns the inputs that the application has decided to shuffle.
func (r *run) reshuffles() map[string]int {
	found := map[string]int{}
	for _, topic := range r.plan.inputTopics() {
		if numbers := r.ledger.get(reshuffleName(topic)); len(numbers) > 0 {
			found[topic] = int(numbers[0])
		}
	}
	return found
}

// replan returns the App's blueprint with the application's names, and with
// shuffles for some more inputs.
func (r *run) replan(found map[string]int, now map[string]topicInfo, n *names) (*blueprint, error) {
	cfg, topics := r.cfg, slices.Sorted(maps.Keys(found))
	cfg.Reshuffle = slices.Concat(cfg.Reshuffle, topics)
	grown := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return now[topic].partitions <= found[topic] })
	b, err := newBlueprint(r.plan.graph, cfg, n, grown...)
	if err != nil {
		return nil, fmt.Errorf("the keys of %q are not in the partitions of their state, so their records have to be shuffled: %w", topics, err)
	}
	before, err := r.plan.graph.DistributedPlan(nil)
	if err != nil {
		return nil, err
	}
	b.outline = r.plan.outline
	b.reshuffling = reshuffling{found, map[int]int{}, map[int]int{}}
	for _, l := range b.links {
		partitions, was := 0, before.Links[l.ID]
		for _, in := range l.From.Inputs {
			partitions = max(partitions, found[in.Topic])
		}
		if partitions == 0 {
			continue
		}
		if l.Route != was.Route {
			b.pinned[l.To.ID] = partitions
		}
		unpaired := l.From.Paired != was.From.Paired
		if unpaired {
			l.format.Unpaired = true // Such a stage shuffles all that it sends.
		}
		if l.Route != was.Route || unpaired {
			b.revision[l.From.ID]++
		}
	}
	return b, nil
}

// revised qualifies a name in the ledger that holds only for one way in which a
// stage sends its records.
func (b *blueprint) revised(name string, stage *graph.Stage) string {
	if b.revision[stage.ID] == 0 {
		return name
	}
	return fmt.Sprintf("%s~%d", name, b.revision[stage.ID])
}

// layOut gives the session its layout, with the shuffles that its inputs need.
func (s *session) layOut(ctx context.Context, topics map[string]topicInfo, recorded *catalog) error {
	b, err := s.replan(s.reshuffles(), topics, nameParts(s.plan.Plan, recorded))
	if err == nil {
		err = s.checkGrowth(ctx, b, topics, recorded)
	}
	if err != nil {
		return err
	}
	found, err := s.uneven(ctx, b, topics)
	if len(found) > 0 {
		maps.Copy(found, b.found)
		b, err = s.replan(found, topics, nameParts(s.plan.Plan, recorded))
	}
	if err == nil {
		s.layout, err = newLayout(b, s.cfg, topics, recorded)
	}
	return err
}

// checkGrowth shuffles an input that has gained partitions since its state was made.
func (s *session) checkGrowth(ctx context.Context, b *blueprint, topics map[string]topicInfo, recorded *catalog) error {
	changelogs := map[string]string{} // one for each input whose state is in place
	for _, l := range b.links {
		for _, st := range b.stores[l.To.ID] {
			for _, in := range l.From.Inputs {
				if (l.Route == graph.Forward || l.Route == graph.ForwardAny) && recorded.Topics[st.topic] != "" && recorded.Topics[in.Topic] == topics[in.Topic].id {
					changelogs[in.Topic] = st.topic
				}
			}
		}
	}
	kept, err := s.cluster.describe(ctx, slices.Compact(slices.Sorted(maps.Values(changelogs)))...)
	if err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(changelogs)) {
		if had, has := kept[changelogs[topic]].partitions, topics[topic].partitions; had > 0 && has > had && b.found[topic] == 0 {
			return s.reshuffle(ctx, topic, had, fmt.Sprintf("it has gone from %d to %d partitions", had, has))
		}
	}
	return nil
}

// reshuffle records that an input has to be shuffled, and returns the error that
// ends the session.
func (s *session) reshuffle(ctx context.Context, topic string, partitions int, why string) error {
	found := s.reshuffles()
	if found[topic] == 0 {
		found[topic] = partitions
		if _, err := s.replan(found, nil, nil); err != nil {
			return err
		}
		if err := s.recordReshuffle(ctx, topic, partitions, why); err != nil {
			return err
		}
	}
	return passing{fmt.Errorf("input %q has to be shuffled: %s", topic, why)}
}

// recordReshuffle writes in no transaction: the record is true whoever writes it,
// and the other instances should not have to wait for it.
func (s *session) recordReshuffle(ctx context.Context, topic string, partitions int, why string) error {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.setupTimeout())
	defer cancel()
	name := reshuffleName(topic)
	record := &kgo.Record{Topic: s.ledger.at.topic, Key: []byte(name), Value: entry{}.reset().add(name, int64(partitions))}
	if err := s.cluster.client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return s.cfg.explain("write to topic "+record.Topic, err)
	}
	s.ledger.assume(name, int64(partitions))
	s.cfg.Logger.Info("an input will go through a repartition topic from now on", "topic", topic, "cause", why)
	return nil
}

// assume sets a name whose record has been written, but may be behind an open transaction.
func (l *ledger) assume(name string, numbers ...int64) {
	c := l.cell(name)
	l.mu.Lock()
	defer l.mu.Unlock()
	c.numbers = numbers
}

// reshuffleFor is reshuffle for a record that is in the wrong one of so many partitions.
func (s *session) reshuffleFor(ctx context.Context, origin task.Origin, offset int64, partitions int) error {
	why := fmt.Sprintf("the key at partition %s, offset %d is not in the partition that murmur2 gives", origin.Partition, offset)
	return s.reshuffle(ctx, origin.Topic, partitions, why)
}

// checkReshuffles ends the session if another instance has decided on a shuffle. What
// is not committed may have missed the records that were in the wrong place.
func (s *session) checkReshuffles() error {
	for topic := range s.reshuffles() {
		if s.found[topic] == 0 {
			return passing{fmt.Errorf("input %q has to be shuffled, as another instance has found", topic)}
		}
	}
	return nil
}

// mustMatch reports whether a stage's tasks each take their own partitions of several
// inputs in time order, which is right only if those have the same keys.
func (l *layout) mustMatch(stage *graph.Stage) bool {
	return stage.Paired && len(stage.Inputs) > 1 && l.tasks[stage.ID] > 1
}

// checkPlaces aborts the task unless the batch in hand is in the right partition.
func (in *input) checkPlaces() {
	s := in.r.s
	if s.found[in.topic] > 0 {
		return
	}
	partitions := s.topics[in.topic].partitions
	for i := range in.batch {
		if e := &in.batch[i]; misplaced(e.Key, in.partition, partitions) {
			task.Abort(s.reshuffleFor(s.ctx, in.place.origin(), e.Offset, partitions))
		}
	}
}
