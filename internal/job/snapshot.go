package job

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

// A Snapshot is one task's state at a checkpoint, not yet stored.
type Snapshot struct {
	upload  backend.Upload
	scalars map[string]int64
	Usage   []state.Usage // of the task's stores
}

// Snapshot fixes the state of a task that has been drained. It runs on the
// task's goroutine, which is then free to go on.
func (t *Task) Snapshot() (s Snapshot, err error) {
	defer state.Recover(&err)
	if t.backend == nil {
		return s, nil
	}
	s.scalars = map[string]int64{}
	for name, value := range t.State.Scalars() {
		s.scalars[name] = *value
	}
	s.upload, err = t.backend.Snapshot()
	s.Usage = t.State.Usage()
	return s, err
}

// uploaders bounds the snapshots being stored at once.
const uploaders = 4

// Store uploads the snapshots of all tasks, given by Index, and returns a
// manifest of them for the runtime to complete and publish.
func (j *Job) Store(ctx context.Context, snapshots []Snapshot) (*checkpoint.Manifest, error) {
	m := &checkpoint.Manifest{Backend: j.cfg.Backend.String(), Partitions: j.cfg.Partitions, Schemas: j.cfg.Plan.Catalog.Stores(), Lineage: j.lineage}
	var uploads errgroup.Group
	uploads.SetLimit(uploaders)
	for group, tasks := range j.stateful() {
		for _, s := range tasks[0].State.Stores() {
			m.Stores = append(m.Stores, checkpoint.Store{Name: s.Name, Kind: s.Kind, ID: s.ID, Group: group})
		}
		for _, name := range slices.Sorted(maps.Keys(snapshots[tasks[0].Index].scalars)) {
			scalar := checkpoint.Scalar{Name: name}
			for _, t := range tasks {
				scalar.Values = append(scalar.Values, snapshots[t.Index].scalars[name])
			}
			m.Scalars = append(m.Scalars, scalar)
		}
		blobs := make([][]checkpoint.Blob, len(tasks))
		m.Groups = append(m.Groups, blobs)
		for partition, t := range tasks {
			uploads.Go(func() (err error) {
				blobs[partition], err = snapshots[t.Index].upload(ctx, j.cfg.Log)
				return err
			})
		}
	}
	return m, uploads.Wait()
}

// Usage adds up each store's figures over the snapshots of all tasks, in the
// order of their names, and returns the lsm backend's beside them.
func (j *Job) Usage(snapshots []Snapshot) (stores []state.Usage, lsm backend.Stats) {
	for _, s := range snapshots {
		for _, u := range s.Usage {
			i, found := slices.BinarySearchFunc(stores, u.Name, func(u state.Usage, name string) int { return strings.Compare(u.Name, name) })
			if !found {
				stores = slices.Insert(stores, i, state.Usage{Name: u.Name})
			}
			sum := &stores[i]
			sum.Rows += u.Rows
			sum.Bytes += u.Bytes
			sum.Hits += u.Hits
			sum.Misses += u.Misses
			sum.Writes += u.Writes
		}
	}
	if j.backends != nil {
		lsm = j.backends.Stats()
	}
	return stores, lsm
}
