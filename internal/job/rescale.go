package job

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

// shareOut gives the rows of a savepoint to the tasks that now own them.
func (j *Job) shareOut(ctx context.Context) error {
	for _, store := range j.cfg.From.Stores {
		for _, tasks := range j.stateful() {
			if !tasks[0].has(store.ID) {
				continue
			}
			if err := j.shareStore(ctx, store, tasks); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Job) shareStore(ctx context.Context, store checkpoint.Store, tasks []*Task) (err error) {
	defer state.Recover(&err)
	owners, err := j.owners(store, tasks)
	if err != nil {
		return err
	}
	prefix := state.Prefix(store.ID)
	for from, blobs := range j.cfg.From.Groups[store.Group] {
		err := Replay(ctx, j.cfg.FromLog, blobs, Rows(func(key, value []byte) error {
			if !bytes.HasPrefix(key, prefix) {
				return fmt.Errorf("store %q has a row of another store", store.Name)
			}
			for _, t := range owners(from, key) {
				if err := t.intake.Set(key, value); err != nil {
					return err
				}
			}
			return nil
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

// owners returns what finds the tasks for a row, given the partition that saved it.
func (j *Job) owners(store checkpoint.Store, tasks []*Task) (func(from int, key []byte) []*Task, error) {
	saved := len(j.cfg.From.Groups[store.Group])
	strays := slices.ContainsFunc(j.cfg.From.Scalars, func(s checkpoint.Scalar) bool {
		return s.Name == state.Strays(store.Name) && slices.Contains(s.Values, 1)
	})
	keyless := store.Kind == state.KindBroadcast || store.Kind == state.KindSplit || store.Kind == state.KindUnion
	switch {
	case saved == len(tasks) && (strays || keyless):
		return func(from int, _ []byte) []*Task { return tasks[from : from+1] }, nil
	case strays:
		return nil, fmt.Errorf("store %q has rows that its processor wrote for other keys than their own, so they cannot be shared out; run with %d partitions, or start with new state and give the store millrace.OwnedBy", store.Name, saved)
	case state.IsReplica(store.Name) || store.Kind == state.KindUnion:
		return func(int, []byte) []*Task { return tasks }, nil
	case store.Kind == state.KindBroadcast:
		return func(from int, _ []byte) []*Task {
			if from > 0 {
				return nil
			}
			return tasks
		}, nil
	case store.Kind == state.KindSplit:
		turn := -1
		return func(int, []byte) []*Task {
			turn = (turn + 1) % len(tasks)
			return tasks[turn : turn+1]
		}, nil
	}
	hash := tasks[0].State.Hasher(store.ID)
	return func(_ int, key []byte) []*Task {
		p := hash(key) % uint32(len(tasks))
		return tasks[p : p+1]
	}, nil
}
