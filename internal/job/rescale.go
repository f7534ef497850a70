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
	owners := func([]byte) []*Task { return tasks }
	if !state.IsReplica(store.Name) {
		hash := tasks[0].State.Hasher(store.ID)
		owners = func(key []byte) []*Task {
			p := hash(key) % uint32(len(tasks))
			return tasks[p : p+1]
		}
	}
	prefix := state.Prefix(store.ID)
	return Replay(ctx, j.cfg.FromLog, slices.Concat(j.cfg.From.Groups[store.Group]...), Rows(func(key, value []byte) error {
		if !bytes.HasPrefix(key, prefix) {
			return fmt.Errorf("store %q has a row of another store", store.Name)
		}
		for _, t := range owners(key) {
			if err := t.intake.Set(key, value); err != nil {
				return err
			}
		}
		return nil
	}))
}
