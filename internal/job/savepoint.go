package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

// Savepoint stands for the backend in the manifest of a savepoint. There, each
// store is a group of its own, whose blobs hold each live row once.
const Savepoint = "savepoint"

// OpenSavepoint returns the manifest of the savepoint in a location.
func OpenSavepoint(ctx context.Context, in checkpoint.Storage) (*checkpoint.Log, *checkpoint.Manifest, error) {
	log := checkpoint.Open(in)
	switch m, err := log.Latest(ctx); {
	case err != nil:
		return nil, nil, err
	case m == nil:
		return nil, nil, fmt.Errorf("there is no savepoint in %s; check the location, and that taking the savepoint succeeded", in.Locate(""))
	case m.Backend != Savepoint:
		return nil, nil, fmt.Errorf("%s holds a job's checkpoints, not a savepoint; take a savepoint of that job and use it instead", in.Locate(""))
	default:
		return log, m, nil
	}
}

// A SavepointWriter writes a savepoint, one store at a time.
type SavepointWriter struct {
	log      *checkpoint.Log
	manifest checkpoint.Manifest
}

// NewSavepoint starts a savepoint in a location that has none.
func NewSavepoint(ctx context.Context, in checkpoint.Storage) (*SavepointWriter, error) {
	log := checkpoint.Open(in)
	switch m, err := log.Latest(ctx); {
	case err != nil:
		return nil, err
	case m != nil:
		return nil, fmt.Errorf("%s already holds a savepoint or checkpoints; choose a new location", in.Locate(""))
	}
	if err := log.Probe(ctx); err != nil {
		return nil, err
	}
	return &SavepointWriter{log: log}, nil
}

// blobBytes bounds the memory that writing a store takes.
const blobBytes = 32 << 20

// AddStore adds a store whose rows were in so many partitions. rows hands those
// of one partition to set, with the store's ID at the start of their keys.
func (w *SavepointWriter) AddStore(ctx context.Context, store checkpoint.Store, partitions int, rows func(partition int, set func(key, value []byte) error) error) error {
	group := make([][]checkpoint.Blob, partitions)
	for p := range group {
		// A savepoint's blobs are logs of the memory backend with nothing but sets.
		out, size := backend.NewMemory(nil), 0
		cut := func() error {
			size = 0
			upload, err := out.Snapshot(false)
			if err == nil {
				group[p], err = upload(ctx, w.log)
			}
			return err
		}
		err := rows(p, func(key, value []byte) error {
			if size += len(key) + len(value); size > blobBytes {
				return errors.Join(out.Set(key, value), cut())
			}
			return out.Set(key, value)
		})
		if err == nil {
			err = cut()
		}
		if err = errors.Join(err, out.Close()); err != nil {
			return fmt.Errorf("store %q: %w", store.Name, err)
		}
	}
	store.Group = len(w.manifest.Groups)
	w.manifest.Stores = append(w.manifest.Stores, store)
	w.manifest.Groups = append(w.manifest.Groups, group)
	return nil
}

// Publish completes the savepoint, with all but the stores taken from rest.
func (w *SavepointWriter) Publish(ctx context.Context, rest checkpoint.Manifest) error {
	rest.Backend, rest.Stores, rest.Groups = Savepoint, w.manifest.Stores, w.manifest.Groups
	rest.Outputs, rest.Origin = nil, ""
	if err := w.log.Publish(ctx, &rest); err != nil {
		return err
	}
	// An earlier attempt may have left blobs here.
	return w.log.Prune(ctx, 1)
}

// Export writes a checkpoint as a savepoint. It reads only the checkpoint, so
// the tasks go on meanwhile. scratch is where it sorts the rows.
func (w *SavepointWriter) Export(ctx context.Context, log *checkpoint.Log, m *checkpoint.Manifest, scratch backend.LSMConfig) error {
	if err := w.addCheckpoint(ctx, log, m, scratch); err != nil {
		return err
	}
	return w.PublishSynced(ctx, *m)
}

// PublishSynced is Publish for a job's own state, whose watermarks must be equal across tasks.
func (w *SavepointWriter) PublishSynced(ctx context.Context, rest checkpoint.Manifest) error {
	for _, scalar := range rest.Scalars {
		// The planner and [task.ClockVector] see to this. A restore could not choose between them.
		if IsWatermark(scalar.Name) && slices.Min(scalar.Values) != slices.Max(scalar.Values) {
			return fmt.Errorf("%s differs between partitions, which is a bug in Millrace; the state is unharmed, so run the job on and take the savepoint later", scalar.Name)
		}
	}
	return w.Publish(ctx, rest)
}

// ExportPart writes the rows of one process's checkpoint into a savepoint that
// another has begun, and returns their blobs by store, for [SavepointWriter.AddPart].
func ExportPart(ctx context.Context, to checkpoint.Storage, log *checkpoint.Log, m *checkpoint.Manifest, scratch backend.LSMConfig) (map[string][]checkpoint.Blob, error) {
	w := &SavepointWriter{log: checkpoint.Open(to)}
	err := w.addCheckpoint(ctx, log, m, scratch)
	blobs := map[string][]checkpoint.Blob{}
	for _, store := range w.manifest.Stores {
		blobs[store.Name] = w.manifest.Groups[store.Group][0]
	}
	return blobs, err
}

// AddPart adds the next partition of a store.
func (w *SavepointWriter) AddPart(store checkpoint.Store, blobs []checkpoint.Blob) {
	m := &w.manifest
	i := slices.IndexFunc(m.Stores, func(s checkpoint.Store) bool { return s.Name == store.Name })
	if i < 0 {
		i, store.Group = len(m.Stores), len(m.Groups)
		m.Stores, m.Groups = append(m.Stores, store), append(m.Groups, nil)
	}
	group := &m.Groups[m.Stores[i].Group]
	*group = append(*group, blobs)
}

func (w *SavepointWriter) addCheckpoint(ctx context.Context, log *checkpoint.Log, m *checkpoint.Manifest, scratch backend.LSMConfig) (err error) {
	scratch.Instances = m.Partitions
	lsm := backend.NewLSM(scratch)
	defer func() { err = errors.Join(err, lsm.Close()) }()
	for g, group := range m.Groups {
		// Replaying a memory log into an LSM leaves each live row once, in order.
		var partitions []*backend.Database
		for _, blobs := range group {
			db, err := lsm.Open(ctx, nil, log, blobs)
			if err != nil {
				return err
			}
			partitions = append(partitions, db)
		}
		for _, store := range m.Stores {
			if store.Group == g {
				if err := w.AddFrom(ctx, store, partitions); err != nil {
					return err
				}
			}
		}
		for _, db := range partitions {
			if err := db.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

// IsWatermark reports whether a scalar is an operator's watermark.
func IsWatermark(scalar string) bool { return strings.HasSuffix(scalar, "watermark") }

// SavesWatermark reports whether the task's state can go into a savepoint only
// if it is at the same [task.ClockVector] as the rest of its stage.
func (t *Task) SavesWatermark() bool {
	for name := range t.State.Scalars() {
		if IsWatermark(name) {
			return true
		}
	}
	return false
}

// AddFrom adds a store whose rows are in one lsm instance for each partition.
func (w *SavepointWriter) AddFrom(ctx context.Context, store checkpoint.Store, partitions []*backend.Database) error {
	if state.IsReplica(store.Name) {
		if slices.ContainsFunc(w.manifest.Stores, func(s checkpoint.Store) bool { return s.ID == store.ID }) {
			return nil
		}
		partitions = partitions[:1]
	}
	return w.AddStore(ctx, store, len(partitions), func(p int, set func(key, value []byte) error) error {
		return partitions[p].Rows(state.Prefix(store.ID), set)
	})
}
