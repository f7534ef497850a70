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
	"github.com/millrace-streams/millrace/internal/schema"
)

// A catalog is what an application has recorded of itself. It has no Shape until
// the application is ready to run for the first time.
type catalog struct {
	Shape      string            `json:"shape"`
	Partitions int               `json:"partitions"`
	Stores     map[string]string `json:"stores"` // their kinds
	Schemas    []schema.Store    `json:"schemas"`
	Channels   []schema.Store    `json:"lanes,omitempty"` // the layouts of shuffled records
	Shuffles   []string          `json:"shuffles"`
	Internal   []string          `json:"internal"` // all the changelogs and shuffles that it has ever had
	Topics     map[string]string `json:"topics"`   // the ids of those that it reads
	Origin     string            `json:"origin,omitempty"`

	Lineage []schema.Lineage `json:"lineage,omitempty"`
	Names   *names           `json:"names,omitempty"`

	// Former has the ids of the topics that it no longer reads.
	Former map[string]string `json:"former,omitempty"`

	// Widths has the partition count that each input had when it was first read.
	Widths map[string]int `json:"widths,omitempty"`

	// Tables has, by topic, the stores that have had rows from that topic alone.
	Tables map[string]string `json:"tables"`

	// Inherited has the stores that had rows before the application's first start.
	Inherited []string `json:"inherited,omitempty"`

	// Lost says that the catalog before this one was deleted.
	Lost bool `json:"lost,omitempty"`

	// Ends are where a bounded application stops reading, and Outline is its blueprint's.
	Ends    map[string]int64 `json:"ends,omitempty"`
	Outline string           `json:"outline,omitempty"`
}

const catalogKey = "catalog"

// describe returns the catalog that follows a recorded one.
func (l *layout) describe(recorded *catalog) *catalog {
	recorded = recorded.renamedFor(l.Plan)
	c := &catalog{
		Lineage: l.LineageAfter(recorded.Lineage), Names: l.recordedNames(),
		Shape: l.shape, Partitions: l.shuffled, Stores: map[string]string{},
		Schemas: schema.Following(recorded.Schemas, l.Catalog.Stores()), Channels: schema.Following(recorded.Channels, l.channelLayouts()),
		Tables: l.soleSources(recorded), Origin: recorded.Origin, Ends: recorded.Ends, Outline: recorded.Outline,
	}
	for _, s := range slices.Concat(l.stores...) {
		c.Stores[s.Name] = s.Kind
	}
	l.identify(c, recorded)
	changelogs, shuffles := l.internal()
	c.Shuffles = slices.Sorted(maps.Keys(shuffles))
	c.Internal = slices.Concat(recorded.Internal, c.Shuffles, slices.Collect(maps.Keys(changelogs)))
	slices.Sort(c.Internal)
	c.Internal = slices.Compact(c.Internal)
	return c
}

// admit makes sure that this topology can go on from a recorded catalog. It comes
// before any internal topic is made.
func (s *session) admit(ctx context.Context, recorded *catalog) error {
	origin := checkpoint.Redact(checkpoint.Absolute(s.cfg.FromSavepoint))
	switch {
	case recorded.Lost:
		return s.refuseLostProgress(ctx, recorded)
	case recorded.Shape != "":
	case recorded.Origin != "" && recorded.Origin != origin:
		return fmt.Errorf("application %q was interrupted while it started from the savepoint %s, and has some of its rows; give that as FromSavepoint again, or start over with millrace reset", s.application, recorded.Origin)
	default:
		return nil
	}
	recorded = recorded.renamedFor(s.Plan)
	now := s.describe(recorded)
	var stores []checkpoint.Store
	for _, name := range slices.Sorted(maps.Keys(recorded.Stores)) {
		stores = append(stores, checkpoint.Store{Name: name, Kind: recorded.Stores[name]})
	}
	errs := []error{job.CheckStores(stores, recorded.Lineage, now.Stores, s.cfg.DropUnclaimedState), s.Catalog.Fits(recorded.Schemas), s.checkBounded(recorded)}
	for _, st := range slices.Concat(s.stores...) {
		if _, kept := recorded.Stores[st.Name]; !kept && slices.Contains(recorded.Internal, st.topic) {
			errs = append(errs, fmt.Errorf("store %q was dropped from the application, and its old rows and clocks would come back; give the new store another name", st.Name))
		}
	}
	if origin != "" && origin != recorded.Origin {
		errs = append(errs, fmt.Errorf("application %q has run before, and not from the savepoint %s; choose a new Application to start from it, or leave FromSavepoint out to go on", s.application, origin))
	}

	_, err := s.upgrade(ctx, recorded)
	for _, err := range []error{err, s.checkIdentities(ctx, recorded, now), s.checkChannels(ctx, recorded), s.checkShuffles(ctx, recorded)} {
		if isPassing(err) {
			return err
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func partitionsOf(topic string, n int) (places []place) {
	for p := range int32(n) {
		places = append(places, place{topic, p})
	}
	return places
}

// establish records the catalog, and first the savepoint that a new application
// starts from and the rows of what an edit has added.
// Only the owner of the first task does so, and the others wait.
func (s *session) establish(ctx context.Context, gaps int) (err error) {
	if err := s.commit(); err != nil {
		return err
	}
	// It may take long, for an open transaction or many rows, and can be done again.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stop, cancel)()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = passing{err}
		}
	}()
	recorded, err := document[catalog](s.ledger, catalogKey)
	if err == nil {
		err = s.admit(ctx, recorded)
	}
	if err != nil {
		return err
	}
	if !s.names.follow(s.plan.Plan, recorded) {
		return passing{errors.New("another topology has run since this instance started")}
	}
	now := s.describe(recorded)
	var backfill *graph.Backfill
	if recorded.Shape != "" {
		if backfill, err = s.upgrade(ctx, recorded.renamedFor(s.Plan)); err != nil {
			return err
		}
	}
	if s.cfg.Bounded && recorded.Ends == nil {
		now.Outline = s.outline
		if now.Ends, err = s.findEnds(ctx); err != nil {
			return err
		}
	}
	if recorded.Shape == "" {
		if backfill, err = s.inherit(ctx, recorded, now, s.soleOwner(gaps)); err != nil {
			return err
		}
	}
	s.forgetReplaced(recorded)
	if recorded.Shape == "" && s.cfg.FromSavepoint != "" {
		now.Origin = checkpoint.Redact(checkpoint.Absolute(s.cfg.FromSavepoint))
		// This commits with the first rows, and says where they are from.
		s.writeDocument(catalogKey, catalog{Origin: now.Origin, Internal: now.Internal})
		if backfill, err = s.seed(ctx, now, s.soleOwner(gaps)); err != nil {
			return err
		}
	}
	if backfill != nil {
		if err := s.backfill(ctx, backfill, recorded, s.soleOwner(gaps)); err != nil {
			return err
		}
	}
	before, _ := json.Marshal(recorded)
	if after, _ := json.Marshal(now); string(before) == string(after) {
		return nil
	}
	s.writeDocument(catalogKey, now)
	return s.soleOwner(gaps)()
}

// survey lays the tasks out, and makes their topics.
func (s *session) survey(ctx context.Context) (err error) {
	topics := s.prepared
	if topics == nil {
		if topics, err = s.cluster.userTopics(ctx, s.plan); err != nil {
			return err
		}
	}
	if err := worst(s.addInputSettings(ctx, topics), s.readProgress(ctx)); err != nil {
		return err
	}
	recorded, err := document[catalog](s.ledger, catalogKey)
	if err != nil {
		return err
	}
	if err := s.layOut(ctx, topics, recorded); err != nil {
		return err
	}
	if err := s.checkProgress(ctx, recorded); err != nil {
		return err
	}
	if err := s.admit(ctx, recorded); err != nil {
		return err
	}
	if recorded.Shape == "" {
		if err := s.checkInherited(ctx, recorded); err != nil {
			return err
		}
	}
	if recorded.Shape == "" && s.cfg.FromSavepoint != "" {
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
	changelogs, shuffles := s.internal()
	err = s.cluster.ensure(ctx, topics, changelogKind, changelogs)
	if err != nil && !isPassing(err) {
		return err
	}
	return worst(err,
		s.cluster.ensure(ctx, topics, shuffleKind, shuffles),
		s.cluster.ensure(ctx, topics, ledgerKind, map[string]int{s.ledgerTopic(): 1}))
}
