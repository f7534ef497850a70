package recovery

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// Listings say, by topic, where a run starts.
type Listings = map[string]source.Listing

func (s *Session) topics() []string { return slices.Sorted(maps.Keys(s.Sources)) }

// Afresh words the way to start a job over.
func (c Config) Afresh() string { return "a state directory other than " + c.StateDir }

// listInputs returns each topic's partitions, once it has made sure that going
// on from the last checkpoint would pass over nothing in them.
func (s *Session) listInputs(ctx context.Context) (_ Listings, err error) {
	if err := job.CheckInputs(s.Last, s.topics(), s.DropUnclaimedState); err != nil {
		return nil, err
	}
	inputs, options := Listings{}, source.ListOptions{Finished: s.Last.Finished, DropUnclaimed: s.DropUnclaimedState, Afresh: s.Afresh()}
	for _, topic := range s.topics() {
		if inputs[topic], err = s.Sources[topic].List(ctx, source.Saved(s.Last, topic), options); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// checkUnreleased makes sure that no source has let go of what follows its positions
// in an older checkpoint or a savepoint, before the job is bound to that.
func (s *Session) checkUnreleased(ctx context.Context, m *checkpoint.Manifest) error {
	for _, topic := range s.topics() {
		if from := s.Sources[topic]; from.Acknowledges() {
			if err := from.TryAll(ctx, source.Saved(m, topic)); err != nil {
				return err
			}
		}
	}
	return nil
}

// SavedInputs returns the partitions of each topic as the last checkpoint has them.
func (s *Session) SavedInputs() Listings {
	inputs := Listings{}
	for topic := range s.Sources {
		inputs[topic] = source.Saved(s.Last, topic)
	}
	return inputs
}
