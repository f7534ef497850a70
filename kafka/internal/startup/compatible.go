package startup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/backfill"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// checkCompatible makes sure that this topology can go on from recorded metadata. It comes
// before any internal topic is made. It returns the backfill that the edit needs, if any.
func (s *Starter) checkCompatible(ctx context.Context, recorded *plan.Metadata) (*graph.Backfill, error) {
	origin := checkpoint.Redact(checkpoint.Absolute(s.Settings.FromSavepoint))
	switch {
	case recorded.Lost:
		return nil, s.RefuseLostProgress(ctx, recorded)
	case recorded.Fingerprint != "":
	case recorded.Origin != "" && recorded.Origin != origin:
		return nil, fmt.Errorf("application %q was interrupted while it started from the savepoint %s, and has some of its rows; give that as FromSavepoint again, or start over with millrace reset", s.Plan.Application, recorded.Origin)
	default:
		return nil, nil
	}
	recorded = recorded.RenamedFor(s.Plan.Plan)
	now := s.Plan.NextMetadata(recorded)
	var stores []checkpoint.Store
	for _, name := range slices.Sorted(maps.Keys(recorded.Stores)) {
		stores = append(stores, checkpoint.Store{Name: name, Kind: recorded.Stores[name]})
	}
	errs := []error{job.CheckStores(stores, recorded.Lineage, now.Stores, s.Settings.DropUnclaimedState), s.Plan.Catalog.Fits(recorded.Schemas), s.checkBounded(recorded), s.checkBindings(recorded)}
	for _, st := range slices.Concat(s.Plan.StageStores...) {
		if _, kept := recorded.Stores[st.Name]; !kept && slices.Contains(recorded.Internal, st.Changelog) {
			errs = append(errs, fmt.Errorf("store %q was dropped from the application, and its old rows and clocks would come back; give the new store another name", st.Name))
		}
	}
	if origin != "" && origin != recorded.Origin {
		errs = append(errs, fmt.Errorf("application %q has run before, and not from the savepoint %s; choose a new Application to start from it, or leave FromSavepoint out to go on", s.Plan.Application, origin))
	}

	fill, err := backfill.Plan(ctx, &s.Env, recorded)
	for _, err := range []error{err, s.checkIdentities(ctx, recorded, now), s.checkChannels(ctx, recorded), s.checkShuffles(ctx, recorded)} {
		if admin.IsRetriable(err) {
			return nil, err
		}
		errs = append(errs, err)
	}
	return fill, errors.Join(errs...)
}

// checkBounded keeps an application that has been Bounded to what it was. A stage task
// that is done takes no more input, and is known by its place in the topology.
func (s *Starter) checkBounded(recorded *plan.Metadata) error {
	switch {
	case recorded.Ends == nil:
	case !s.Settings.Bounded:
		return errors.New("the application was started as Bounded, and the end of its input cannot be taken back; set Bounded again, or choose another Application")
	case recorded.Outline != s.Plan.Outline:
		return errors.New("the application was started as Bounded with other inputs, stores or shuffles, and what has finished of it would miss records; run that topology, start over with millrace reset, or choose another Application")
	}
	return nil
}

// checkBindings refuses an input that has been read in another way, whose positions do not apply.
func (s *Starter) checkBindings(recorded *plan.Metadata) error {
	const remedy = "so it is not known which of its records the state has had; run it as it was, stop it with a savepoint, and start a new Application from that with ResumeAt"
	var errs []error
	for _, topic := range s.Plan.AllInputs() {
		switch bound := s.Plan.IsBound(topic); {
		case bound && recorded.Topics[topic]+recorded.Former[topic] != "":
			errs = append(errs, fmt.Errorf("input %q was a Kafka topic and is now bound to a source, %s", topic, remedy))
		case !bound && slices.Contains(recorded.Sources, topic):
			errs = append(errs, fmt.Errorf("input %q was bound to a source and is now a Kafka topic, %s", topic, remedy))
		}
	}
	return errors.Join(errs...)
}

// readProgress brings the progress log up to date as far as it can before the session has
// a producer, which is what ends a transaction that its last run left open. The
// tasks go by what the progress log has at its true end.
func (s *Starter) readProgress(ctx context.Context) error {
	l := s.Progress
	topics, err := s.Cluster.DescribeExpected(ctx, l.Partition.Topic)
	if err != nil {
		return err
	}
	if s.progressID = cmp.Or(s.progressID, topics[l.Partition.Topic].ID); s.progressID != topics[l.Partition.Topic].ID {
		return s.refuseDeleted(l.Partition.Topic)
	}
	return s.Progress.CatchUp(ctx, admin.LastStable)
}

// checkProgress refuses an application whose progress topic has been deleted, in
// whole or in part. Its clocks and watermarks were nowhere else.
func (s *Starter) checkProgress(ctx context.Context, recorded *plan.Metadata) error {
	starts, err := s.Cluster.Offsets(ctx, admin.LogStart, s.Progress.Partition)
	switch {
	case err != nil:
		return err
	case starts[s.Progress.Partition] > 0 && !s.Progress.HasHead():
		return s.RefuseLostProgress(ctx, recorded)
	case recorded.Fingerprint != "" || recorded.Lost:
		return nil
	}
	committed, err := s.Cluster.GroupOffsets(ctx)
	if err != nil {
		return err
	}
	ranBefore := false
	committed.Each(func(o kadm.OffsetResponse) { ranBefore = ranBefore || admin.CommitToken.MatchString(o.Metadata) })
	if !ranBefore {
		return nil
	}
	if started, err := s.StartedMeanwhile(ctx); err != nil || started {
		return err
	}
	return s.RefuseLostProgress(ctx, recorded)
}

func (s *Starter) refuseDeleted(topic string) error {
	remedy := admin.StartOver
	if slices.Contains(s.base.InputTopics(), topic) {
		remedy = "start a new Application from a savepoint, with ResumeAt for this topic, or start over with millrace reset, which rebuilds the state from only what the inputs still hold"
	}
	return fmt.Errorf("topic %s has been deleted since the application last ran, so its state and offsets no longer agree; %s", topic, remedy)
}

// checkIdentities comes before any topic is made, and before any is written to.
func (s *Starter) checkIdentities(ctx context.Context, recorded, now *plan.Metadata) error {
	kept := slices.DeleteFunc(slices.Sorted(maps.Keys(now.Topics)), func(topic string) bool {
		return recorded.Topics[topic] == "" && !slices.Contains(recorded.Shuffles, topic)
	})
	topics, err := s.Cluster.DescribeExpected(ctx, kept...)
	if err != nil {
		return err
	}
	var errs []error
	for _, name := range kept {
		// The first release recorded no ids of repartition topics.
		switch topic, exists := topics[name]; {
		case !exists || cmp.Or(recorded.Topics[name], topic.ID) != topic.ID:
			errs = append(errs, s.refuseDeleted(name))
		case slices.Contains(recorded.Shuffles, name):
			errs = append(errs, s.checkShuffleEnds(ctx, admin.Partitions(name, topic.Partitions)))
		}
	}
	return admin.MostSevere(errs...)
}

// checkShuffleEnds refuses a repartition topic that is shorter than what was read of
// it. Once the tasks upstream had filled it again, that would no longer show.
func (s *Starter) checkShuffleEnds(ctx context.Context, tps []admin.TopicPartition) error {
	positions := map[admin.TopicPartition]int64{}
	for _, tp := range tps {
		positions[tp] = s.Progress.Position(progress.PositionName(tp))
	}
	ends, err := s.Cluster.Offsets(ctx, admin.LogEnd, tps...)
	if i := slices.IndexFunc(tps, func(tp admin.TopicPartition) bool { return positions[tp] > ends[tp] }); i >= 0 && err == nil {
		return fmt.Errorf("%v ends at offset %d, and had been read up to %d, so it has been deleted or has lost records; %s", tps[i], ends[tps[i]], positions[tps[i]], admin.StartOver)
	}
	return err
}

// forgetReplaced drops the positions in topics that the topology reads again, if
// they have been made anew since it last did.
func (s *Starter) forgetReplaced(producer *txn.Producer, recorded *plan.Metadata) {
	for _, id := range s.Plan.TaskIDs {
		for _, stage := range id.Stages {
			for _, read := range s.Plan.Reads(stage, id.Partition) {
				if former := recorded.Former[read.Topic]; former != "" && former != s.Plan.Topics[read.Topic].ID {
					name := s.Plan.InputName(read, stage.Global(), id)
					producer.WriteProgress(name, progress.Entry{}.Reset().Add(name).Add(progress.CompleteName(name)))
				}
			}
		}
	}
}
