package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/local/internal/source"
)

// listInputs returns each topic's partitions, once it has made sure that going
// on from the last checkpoint would pass over nothing in them.
func (s *Session) listInputs(ctx context.Context) (map[string][]task.Origin, error) {
	topics := slices.Sorted(maps.Keys(s.Sources))
	if err := job.CheckInputs(s.Last, topics, s.DropUnclaimedState); err != nil {
		return nil, err
	}
	inputs := map[string][]task.Origin{}
	for _, topic := range topics {
		from := s.Sources[topic]
		names, err := from.Partitions(ctx)
		if err == nil {
			err = s.checkInput(ctx, topic, names)
		}
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", topic, err)
		}
		for _, name := range names {
			inputs[topic] = append(inputs[topic], task.Origin{Topic: topic, Partition: name, Locate: from.Locator(name)})
		}
	}
	return inputs, nil
}

func (s *Session) checkInput(ctx context.Context, topic string, names []string) error {
	fresh := map[string]bool{}
	for _, name := range names {
		if fresh[name] {
			return fmt.Errorf("its source has two partitions named %q; give each its own name", name)
		}
		fresh[name] = true
	}
	if len(names) == 0 {
		return errors.New("its source has no partitions; give it at least one")
	}

	saved := slices.DeleteFunc(slices.Clone(s.Last.Inputs), func(in checkpoint.Input) bool { return in.Topic != topic })
	ended := len(saved) > 0 || s.Last.Finished
	for _, in := range saved {
		if !fresh[in.Partition] {
			return source.InputChanged(s.StateDir, "the job was reading %s, and is now given %s", in.Partition, sample(names))
		}
		delete(fresh, in.Partition)
		if ended = ended && in.Done; !in.Done {
			// A pool would come upon a change only after more had been committed.
			if in.Position != "" && s.Sources[topic].Pooled(len(names)) {
				if err := s.Sources[topic].Try(ctx, in.Partition, in.Position); err != nil {
					return err
				}
			}
			continue
		}
		switch grown, err := s.Sources[topic].Grown(ctx, in); {
		case err != nil:
			return err
		case grown:
			return source.InputChanged(s.StateDir, "%s has grown since it was read to its end", in.Partition)
		}
	}
	// The end of an input has closed every window, so it cannot be taken back.
	if ended && len(fresh) > 0 {
		return source.InputChanged(s.StateDir, "%s is new since the input was read to its end", slices.Min(slices.Collect(maps.Keys(fresh))))
	}
	return nil
}

// sample lists the first few names.
func sample(names []string) string {
	const few = 3
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

// SavedInputs returns the partitions of each topic as the last checkpoint has them.
func (s *Session) SavedInputs() map[string][]task.Origin {
	inputs := map[string][]task.Origin{}
	for _, in := range s.Last.Inputs {
		inputs[in.Topic] = append(inputs[in.Topic], task.Origin{Topic: in.Topic, Partition: in.Partition})
	}
	return inputs
}
