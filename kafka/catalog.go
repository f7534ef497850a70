package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/checkpoint"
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
	Lanes      []schema.Store    `json:"lanes,omitempty"` // the layouts of shuffled records
	Shuffles   []string          `json:"shuffles"`
	Internal   []string          `json:"internal"` // all the changelogs and shuffles that it has ever had
	Topics     map[string]string `json:"topics"`   // the ids of those that it reads
	Origin     string            `json:"origin,omitempty"`

	// Former has the ids of the topics that it no longer reads.
	Former map[string]string `json:"former,omitempty"`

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
	c := &catalog{
		Shape: l.shape, Partitions: l.shuffled, Stores: map[string]string{},
		Schemas: schema.Following(recorded.Schemas, l.Catalog.Stores()), Lanes: schema.Following(recorded.Lanes, l.laneLayouts()),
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
	now := s.describe(recorded)
	var stores []checkpoint.Store
	for _, name := range slices.Sorted(maps.Keys(recorded.Stores)) {
		stores = append(stores, checkpoint.Store{Name: name, Kind: recorded.Stores[name]})
	}
	errs := []error{job.CheckStores(stores, now.Stores, s.cfg.DropUnclaimedState), s.Catalog.Fits(recorded.Schemas), s.checkBounded(recorded)}
	for _, st := range slices.Concat(s.stores...) {
		if _, kept := recorded.Stores[st.Name]; !kept && slices.Contains(recorded.Internal, st.topic) {
			errs = append(errs, fmt.Errorf("store %q was dropped from the application, and its old rows and clocks would come back; give the new store another name", st.Name))
		}
	}
	if origin != "" && origin != recorded.Origin {
		errs = append(errs, fmt.Errorf("application %q has run before, and not from the savepoint %s; choose a new Application to start from it, or leave FromSavepoint out to go on", s.application, origin))
	}

	if err := s.checkIdentities(ctx, recorded, now); isPassing(err) {
		return err
	} else if err != nil {
		errs = append(errs, err)
	}
	if err := s.checkLanes(ctx, recorded); isPassing(err) {
		return err
	} else if err != nil {
		errs = append(errs, err)
	}
	for _, topic := range recorded.Shuffles {
		if slices.Contains(now.Shuffles, topic) || s.cfg.DropUnclaimedState {
			continue
		}
		if err := s.checkDrained(ctx, topic, recorded.Topics[topic]); isPassing(err) {
			return err
		} else if err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// checkDrained refuses to leave records behind in a shuffle that is no more.
func (s *session) checkDrained(ctx context.Context, topic, id string) error {
	topics, err := s.cluster.describe(ctx, topic)
	if err != nil {
		return err
	}
	if now, exists := topics[topic]; !exists || id != "" && id != now.id {
		return fmt.Errorf("the topology no longer has the shuffle through %s, which has been deleted with any records that it still held; set DropUnclaimedState to go on without them", topic)
	}
	ends, err := s.cluster.offsets(ctx, logEnd, partitionsOf(topic, topics[topic].partitions)...)
	if err != nil {
		return err
	}
	for at, end := range ends {
		if position := s.ledger.position(positionName(at)); position < end {
			return fmt.Errorf("the topology no longer has the shuffle through %s, which still holds records; run the old topology and stop it with a savepoint, which empties it, or set DropUnclaimedState to lose them", topic)
		}
	}
	return nil
}

func partitionsOf(topic string, n int) (places []place) {
	for p := range int32(n) {
		places = append(places, place{topic, p})
	}
	return places
}

// establish records the catalog, and first the savepoint that a new application
// starts from. Only the owner of the first task does so, and the others wait.
func (s *session) establish(ctx context.Context, gaps int) error {
	if err := s.commit(); err != nil {
		return err
	}
	recorded, err := document[catalog](s.ledger, catalogKey)
	if err == nil {
		err = s.admit(ctx, recorded)
	}
	if err != nil {
		return err
	}
	now := s.describe(recorded)
	if s.cfg.Bounded && recorded.Ends == nil {
		now.Outline = s.outline
		if now.Ends, err = s.findEnds(ctx); err != nil {
			return err
		}
	}
	if recorded.Shape == "" {
		if err := s.inherit(ctx, recorded, now, s.soleOwner(gaps)); err != nil {
			return err
		}
	}
	s.forgetReplaced(recorded)
	if recorded.Shape == "" && s.cfg.FromSavepoint != "" {
		now.Origin = checkpoint.Redact(checkpoint.Absolute(s.cfg.FromSavepoint))
		// This commits with the first rows, and says where they are from.
		s.writeDocument(catalogKey, catalog{Origin: now.Origin, Internal: now.Internal})
		if err := s.seed(ctx, now, s.soleOwner(gaps)); err != nil {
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
