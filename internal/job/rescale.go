package job

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

// redistribute gives the rows of a savepoint to the tasks that now own them.
func (j *Job) redistribute(ctx context.Context) error {
	for _, store := range j.cfg.From.Stores {
		for _, tasks := range j.stateful() {
			if !tasks[0].has(store.ID) {
				continue
			}
			err := Share(ctx, j.cfg.FromLog, j.cfg.From, store, tasks[0].State, len(tasks), func(partition int, key, value []byte) error {
				return tasks[partition].restoreTo.Set(key, value)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Share hands each row of a savepoint's store to the partitions, of so many, that
// own it. set has the store, under the same ID.
func Share(ctx context.Context, log *checkpoint.Log, m *checkpoint.Manifest, store checkpoint.Store, set *state.Set, partitions int, give func(partition int, key, value []byte) error) (err error) {
	defer state.Recover(&err)
	owners, err := owners(m, store, set, partitions)
	if err != nil {
		return err
	}
	prefix := state.Prefix(store.ID)
	for from, blobs := range m.Groups[store.Group] {
		err := backend.Replay(ctx, log, blobs, Rows(func(key, value []byte) error {
			if !bytes.HasPrefix(key, prefix) {
				return fmt.Errorf("store %q has a row of another store", store.Name)
			}
			first, end := owners(from, key)
			for p := first; p < end; p++ {
				if err := give(p, key, value); err != nil {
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

// owners returns what finds the range of partitions for a row, given the one that saved it.
func owners(m *checkpoint.Manifest, store checkpoint.Store, set *state.Set, n int) (func(from int, key []byte) (first, end int), error) {
	saved := len(m.Groups[store.Group])
	unowned := slices.ContainsFunc(m.Scalars, func(s checkpoint.Scalar) bool {
		return s.Name == state.UnownedScalar(store.Name) && slices.Contains(s.Values, 1)
	})
	keyless := store.Kind == state.KindBroadcast || store.Kind == state.KindSplit || store.Kind == state.KindUnion
	switch {
	case saved == n && (unowned || keyless):
		return func(from int, _ []byte) (int, int) { return from, from + 1 }, nil
	case unowned:
		return nil, fmt.Errorf("store %q has rows that its processor wrote for other keys than their own, so they cannot be shared out; run with %d partitions, or start with new state and give the store millrace.OwnedBy", store.Name, saved)
	case state.IsReplica(store.Name) || store.Kind == state.KindUnion:
		return func(int, []byte) (int, int) { return 0, n }, nil
	case store.Kind == state.KindBroadcast:
		return func(from int, _ []byte) (int, int) {
			if from > 0 {
				return 0, 0
			}
			return 0, n
		}, nil
	case store.Kind == state.KindSplit:
		turn := -1
		return func(int, []byte) (int, int) {
			turn = (turn + 1) % n
			return turn, turn + 1
		}, nil
	}
	hash := set.Hasher(store.ID)
	return func(_ int, key []byte) (int, int) {
		p := int(hash(key) % uint32(n))
		return p, p + 1
	}, nil
}
