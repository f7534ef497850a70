package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/task"
)

// listInputs returns each topic's partitions, once it has made sure that going
// on from the last checkpoint would pass over nothing in them.
func (r *run) listInputs(ctx context.Context) (map[string][]task.Origin, error) {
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
			return r.changed("%s was being read and is gone", in.Partition)
		}
		delete(fresh, in.Partition)
		if ended = ended && in.Done; !in.Done {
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

func (r *run) changed(format, partition string) error {
	return fmt.Errorf("%w: %s; put the input back as it was, or process it afresh with a state directory other than %s",
		ErrInputChanged, fmt.Sprintf(format, partition), r.cfg.StateDir)
}
