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
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

func reshuffleName(topic string) string { return "reshuffle/" + topic }

// misplaced reports whether a key is in another partition, of so many, than Java's
// producer would choose. No partition is wrong for a record with no key.
func misplaced(key []byte, partition int32, partitions int) bool {
	return key != nil && typeinfo.Murmur2(key)%uint32(partitions) != uint32(partition)
}

// reshuffles returns the inputs that the application has decided to shuffle.
func (r *run) reshuffles() map[string]int {
	found := map[string]int{}
	for _, topic := range r.plan.InputTopics() {
		if numbers := r.progressLog.Get(reshuffleName(topic)); len(numbers) > 0 {
			found[topic] = int(numbers[0])
		}
	}
	return found
}

// partitionPlan gives the session its partitioned plan, with the shuffles that its inputs need.
func (s *session) partitionPlan(ctx context.Context, topics map[string]admin.Topic, recorded *plan.Metadata) error {
	p, err := s.plan.Replan(s.reshuffles(), topics, plan.AssignNames(s.plan.Plan, recorded))
	if err == nil {
		err = s.checkGrowth(ctx, p, topics, recorded)
	}
	if err != nil {
		return err
	}
	found, err := s.findUneven(ctx, p, topics)
	if len(found) > 0 {
		maps.Copy(found, p.Reshuffled)
		p, err = s.plan.Replan(found, topics, plan.AssignNames(s.plan.Plan, recorded))
	}
	if err == nil {
		s.Partitioned, err = plan.Partition(p, topics, recorded)
	}
	return err
}

// checkGrowth shuffles an input that has gained partitions since its state was made.
func (s *session) checkGrowth(ctx context.Context, p *plan.Physical, topics map[string]admin.Topic, recorded *plan.Metadata) error {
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
	kept, err := s.cluster.Describe(ctx, slices.Compact(slices.Sorted(maps.Values(changelogs)))...)
	if err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(changelogs)) {
		if had, has := kept[changelogs[topic]].Partitions, topics[topic].Partitions; had > 0 && has > had && p.Reshuffled[topic] == 0 {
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
		if _, err := s.plan.Replan(found, nil, nil); err != nil {
			return err
		}
		if err := s.recordReshuffle(ctx, topic, partitions, why); err != nil {
			return err
		}
	}
	return admin.Retriable(fmt.Errorf("input %q has to be shuffled: %s", topic, why))
}

// recordReshuffle writes in no transaction: the record is true whoever writes it,
// and the other instances should not have to wait for it.
func (s *session) recordReshuffle(ctx context.Context, topic string, partitions int, why string) error {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.client.SetupTimeout())
	defer cancel()
	name := reshuffleName(topic)
	record := &kgo.Record{Topic: s.progressLog.Partition.Topic, Key: []byte(name), Value: progress.Entry{}.Reset().Add(name, int64(partitions))}
	if err := s.cluster.Raw.ProduceSync(ctx, record).FirstErr(); err != nil {
		return s.cfg.client.Explain("write to topic "+record.Topic, err)
	}
	s.progressLog.Assume(name, int64(partitions))
	s.cfg.Logger.Info("an input will go through a repartition topic from now on", "topic", topic, "cause", why)
	return nil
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
		if s.Reshuffled[topic] == 0 {
			return admin.Retriable(fmt.Errorf("input %q has to be shuffled, as another instance has found", topic))
		}
	}
	return nil
}

// checkPartitioning aborts the task unless the batch in hand is in the right partition.
func (in *input) checkPartitioning() {
	s := in.r.s
	if s.Reshuffled[in.Topic] > 0 {
		return
	}
	partitions := s.Topics[in.Topic].Partitions
	for i := range in.batch {
		if e := &in.batch[i]; misplaced(e.Key, in.Partition, partitions) {
			task.Abort(s.reshuffleFor(s.ctx, in.Origin(), e.Offset, partitions))
		}
	}
}
