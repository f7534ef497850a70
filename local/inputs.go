package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/task"
)

// listInputs returns each topic's partitions, once it has made sure that going
// on from the last checkpoint would pass over nothing in them.
func (r *run) listInputs(ctx context.Context) (map[string][]task.Origin, error) {
	for _, in := range r.last.Inputs {
		// A topic that came back, or was only renamed, would be read twice.
		if r.sources[in.Topic] == nil && !r.cfg.DropUnclaimedState {
			return nil, fmt.Errorf("the saved state has a position in topic %q, which the topology does not read; give the topic its old name, or set DropUnclaimedState to forget how far it was read", in.Topic)
		}
	}
	inputs := map[string][]task.Origin{}
	for _, topic := range slices.Sorted(maps.Keys(r.sources)) {
		source := r.sources[topic]
		names, err := source.Partitions(ctx)
		if err == nil {
			err = r.checkInput(ctx, topic, names)
		}
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", topic, err)
		}
		for _, name := range names {
			inputs[topic] = append(inputs[topic], task.Origin{Topic: topic, Partition: name, Locate: source.locator(name)})
		}
	}
	return inputs, nil
}

func (r *run) checkInput(ctx context.Context, topic string, names []string) error {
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

	saved := slices.DeleteFunc(slices.Clone(r.last.Inputs), func(in checkpoint.Input) bool { return in.Topic != topic })
	ended := len(saved) > 0 || r.last.Finished
	for _, in := range saved {
		if !fresh[in.Partition] {
			return r.changed("the job was reading %s, and is now given %s", in.Partition, sample(names))
		}
		delete(fresh, in.Partition)
		if ended = ended && in.Done; !in.Done {
			// A pool would come upon a change only after more had been committed.
			if in.Position != "" && r.pooled(topic, len(names)) {
				if err := r.sources[topic].try(ctx, in.Partition, in.Position); err != nil {
					return err
				}
			}
			continue
		}
		switch grown, err := r.sources[topic].grown(ctx, in); {
		case err != nil:
			return err
		case grown:
			return r.changed("%s has grown since it was read to its end", in.Partition)
		}
	}
	// The end of an input has closed every window, so it cannot be taken back.
	if ended && len(fresh) > 0 {
		return r.changed("%s is new since the input was read to its end", slices.Min(slices.Collect(maps.Keys(fresh))))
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

func (r *run) changed(format string, args ...any) error {
	return fmt.Errorf("%w: %s; put the input back as it was, or process it afresh with a state directory other than %s",
		ErrInputChanged, fmt.Sprintf(format, args...), r.cfg.StateDir)
}
