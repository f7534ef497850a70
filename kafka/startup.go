package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// checkCompatible makes sure that this topology can go on from recorded metadata. It comes
// before any internal topic is made.
func (s *session) checkCompatible(ctx context.Context, recorded *plan.Metadata) error {
	origin := checkpoint.Redact(checkpoint.Absolute(s.cfg.FromSavepoint))
	switch {
	case recorded.Lost:
		return s.refuseLostProgress(ctx, recorded)
	case recorded.Fingerprint != "":
	case recorded.Origin != "" && recorded.Origin != origin:
		return fmt.Errorf("application %q was interrupted while it started from the savepoint %s, and has some of its rows; give that as FromSavepoint again, or start over with millrace reset", s.Application, recorded.Origin)
	default:
		return nil
	}
	recorded = recorded.RenamedFor(s.Plan)
	now := s.NextMetadata(recorded)
	var stores []checkpoint.Store
	for _, name := range slices.Sorted(maps.Keys(recorded.Stores)) {
		stores = append(stores, checkpoint.Store{Name: name, Kind: recorded.Stores[name]})
	}
	errs := []error{job.CheckStores(stores, recorded.Lineage, now.Stores, s.cfg.DropUnclaimedState), s.Catalog.Fits(recorded.Schemas), s.checkBounded(recorded)}
	for _, st := range slices.Concat(s.StageStores...) {
		if _, kept := recorded.Stores[st.Name]; !kept && slices.Contains(recorded.Internal, st.Changelog) {
			errs = append(errs, fmt.Errorf("store %q was dropped from the application, and its old rows and clocks would come back; give the new store another name", st.Name))
		}
	}
	if origin != "" && origin != recorded.Origin {
		errs = append(errs, fmt.Errorf("application %q has run before, and not from the savepoint %s; choose a new Application to start from it, or leave FromSavepoint out to go on", s.Application, origin))
	}

	_, err := s.upgrade(ctx, recorded)
	for _, err := range []error{err, s.checkIdentities(ctx, recorded, now), s.checkChannels(ctx, recorded), s.checkShuffles(ctx, recorded)} {
		if admin.IsRetriable(err) {
			return err
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// recordMetadata commits the metadata, and first the savepoint that a new application
// starts from and the rows of what an edit has added.
// Only the owner of the first task does so, and the others wait.
func (s *session) recordMetadata(ctx context.Context, missed int) (err error) {
	if err := s.commit(); err != nil {
		return err
	}
	// It may take long, for an open transaction or many rows, and can be done again.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stop, cancel)()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = admin.Retriable(err)
		}
	}()
	recorded, err := progress.Document[plan.Metadata](s.progressLog, plan.MetadataKey)
	if err == nil {
		err = s.checkCompatible(ctx, recorded)
	}
	if err != nil {
		return err
	}
	if !s.Names.Match(s.plan.Plan, recorded) {
		return admin.Retriable(errors.New("another topology has run since this instance started"))
	}
	now := s.NextMetadata(recorded)
	var backfill *graph.Backfill
	if recorded.Fingerprint != "" {
		if backfill, err = s.upgrade(ctx, recorded.RenamedFor(s.Plan)); err != nil {
			return err
		}
	}
	if s.cfg.Bounded && recorded.Ends == nil {
		now.Outline = s.Outline
		if now.Ends, err = s.findEnds(ctx); err != nil {
			return err
		}
	}
	if recorded.Fingerprint == "" {
		if backfill, err = s.takeOver(ctx, recorded, now, s.soleOwner(missed)); err != nil {
			return err
		}
	}
	s.forgetReplaced(recorded)
	if recorded.Fingerprint == "" && s.cfg.FromSavepoint != "" {
		now.Origin = checkpoint.Redact(checkpoint.Absolute(s.cfg.FromSavepoint))
		// This commits with the first rows, and says where they are from.
		s.writeDocument(plan.MetadataKey, plan.Metadata{Origin: now.Origin, Internal: now.Internal})
		if backfill, err = s.importSavepoint(ctx, now, s.soleOwner(missed)); err != nil {
			return err
		}
	}
	if backfill != nil {
		if err := s.backfill(ctx, backfill, recorded, s.soleOwner(missed)); err != nil {
			return err
		}
	}
	before, _ := json.Marshal(recorded)
	if after, _ := json.Marshal(now); string(before) == string(after) {
		return nil
	}
	s.writeDocument(plan.MetadataKey, now)
	return s.soleOwner(missed)()
}

// planTasks partitions the plan, and makes its topics.
func (s *session) planTasks(ctx context.Context) (err error) {
	topics := s.prepared
	if topics == nil {
		if topics, err = userTopics(ctx, s.cluster, s.plan); err != nil {
			return err
		}
	}
	if err := admin.MostSevere(s.addInputSettings(ctx, topics), s.readProgress(ctx)); err != nil {
		return err
	}
	recorded, err := progress.Document[plan.Metadata](s.progressLog, plan.MetadataKey)
	if err != nil {
		return err
	}
	if err := s.partitionPlan(ctx, topics, recorded); err != nil {
		return err
	}
	if err := s.checkProgress(ctx, recorded); err != nil {
		return err
	}
	if err := s.checkCompatible(ctx, recorded); err != nil {
		return err
	}
	if recorded.Fingerprint == "" {
		if err := s.checkTakeover(ctx, recorded); err != nil {
			return err
		}
	}
	if recorded.Fingerprint == "" && s.cfg.FromSavepoint != "" {
		if err := s.withSavepoint(ctx, nil); err != nil {
			return err
		}
	}
	if err := s.recordUneven(ctx); err != nil {
		return err
	}
	if err := s.probe(ctx, recorded); err != nil {
		return err
	}
	changelogs, shuffles := s.InternalTopics()
	err = s.cluster.EnsureTopics(ctx, topics, admin.ChangelogKind, changelogs)
	if err != nil && !admin.IsRetriable(err) {
		return err
	}
	return admin.MostSevere(err,
		s.cluster.EnsureTopics(ctx, topics, admin.RepartitionKind, shuffles),
		s.cluster.EnsureTopics(ctx, topics, admin.ProgressKind, map[string]int{s.progressLog.Partition.Topic: 1}))
}

// userTopics describes the inputs and outputs, which are the user's to create.
func userTopics(ctx context.Context, c *admin.Cluster, p *plan.Physical) (map[string]admin.Topic, error) {
	var outputs []string
	for _, out := range p.Outputs {
		outputs = append(outputs, out.Topic)
	}
	names := slices.Concat(p.InputTopics(), outputs)
	topics, err := c.DescribeExpected(ctx, names...)
	if err != nil {
		return nil, err
	}
	var missing []error
	for _, name := range names {
		if _, ok := topics[name]; !ok {
			missing = append(missing, fmt.Errorf("topic %q does not exist; create it, as with kafka-topics.sh --create --topic %[1]s --partitions 6, or correct its Name", name))
		}
	}
	if len(missing) > 0 {
		return nil, errors.Join(missing...)
	}
	return topics, c.AddSettings(ctx, topics, outputs...)
}
