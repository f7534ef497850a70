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
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/backfill"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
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
	errs := []error{job.CheckStores(stores, recorded.Lineage, now.Stores, s.Settings.DropUnclaimedState), s.Plan.Catalog.Fits(recorded.Schemas), s.checkBounded(recorded)}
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
