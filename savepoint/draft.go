package savepoint

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
)

// A Draft is a savepoint to be written. Its changes are checked and carried out
// by [Draft.Write]. The zero Draft is empty: a job that starts from it reads all
// its inputs from their start.
type Draft struct {
	base    *Savepoint
	changes []func(*writing) error
}

// Edit returns a Draft with all of the savepoint's state and input positions.
// The savepoint itself never changes, and must stay open until the Write.
func (s *Savepoint) Edit() *Draft { return &Draft{base: s} }

// writing is a Draft being written.
type writing struct {
	ctx  context.Context
	base *Savepoint
	out  *job.SavepointWriter

	// manifest has the stores that are to be copied from base, and all the rest.
	manifest checkpoint.Manifest
	lastID   uint32
	fresh    []string // the stores that have been set
}

// Drop leaves a store out. A topology that still has it starts it empty, or fills it
// from the tables that it is made from.
func (d *Draft) Drop(store string) {
	d.changes = append(d.changes, func(w *writing) error {
		if err := w.checkSaved(store); err != nil {
			return err
		}
		w.drop(store)
		return nil
	})
}

// Rename gives a store the name that an edited topology has for it.
func (d *Draft) Rename(store, to string) {
	d.changes = append(d.changes, func(w *writing) error {
		if err := w.checkMove(store, to); err != nil {
			return err
		}
		w.manifest = *job.Rename(&w.manifest, func(name string) string {
			if schema.Covers(store, name) {
				return renamed(name, store, to)
			}
			return name
		})
		return nil
	})
}

// Copy adds a store with the same content as another.
func (d *Draft) Copy(store, to string) {
	d.changes = append(d.changes, func(w *writing) error {
		if err := w.checkMove(store, to); err != nil {
			return err
		}
		m := &w.manifest
		for _, s := range m.Stores {
			if schema.Covers(store, s.Name) {
				w.lastID++
				s.Name, s.ID = renamed(s.Name, store, to), w.lastID
				m.Stores = append(m.Stores, s)
			}
		}
		for _, s := range m.Scalars {
			if schema.Covers(store, s.Name) {
				m.Scalars = append(m.Scalars, checkpoint.Scalar{Name: renamed(s.Name, store, to), Values: s.Values})
			}
		}
		for _, s := range m.Schemas {
			if schema.Covers(store, s.Name) {
				s.Name = renamed(s.Name, store, to)
				m.Schemas = append(m.Schemas, s)
			}
		}
		return nil
	})
}

func renamed(part, store, to string) string { return to + strings.TrimPrefix(part, store) }

// checkSaved refuses a store that is not to be copied from the base.
func (w *writing) checkSaved(store string) error {
	switch {
	case slices.Contains(w.fresh, store):
		return fmt.Errorf("store %q has been given new rows, so it cannot be copied, renamed or dropped; set them under the name that they are to have", store)
	case !w.has(store):
		return w.base.missing(store)
	}
	return nil
}

func (w *writing) checkMove(store, to string) error {
	if err := w.checkSaved(store); err != nil {
		return err
	}
	if w.has(to) || slices.Contains(w.fresh, to) {
		return fmt.Errorf("the name %q, for store %q, is taken; drop that store first", to, store)
	}
	owner, _, _ := strings.Cut(to, "/")
	return graph.CheckName("the new name of store "+store, owner)
}

// Rewind forgets how far a topic has been read, so that a job that starts from
// the savepoint reads whatever source the topic then has from its start. Windows
// that have closed stay closed.
func (d *Draft) Rewind(topic string) {
	d.changes = append(d.changes, func(w *writing) error {
		before := len(w.manifest.Inputs) + len(w.manifest.Discovering)
		w.manifest.Discovering = slices.DeleteFunc(slices.Clone(w.manifest.Discovering), func(name string) bool { return name == topic })
		w.manifest.Inputs = slices.DeleteFunc(w.manifest.Inputs, func(in checkpoint.Input) bool { return in.Topic == topic })
		if len(w.manifest.Inputs)+len(w.manifest.Discovering) == before {
			return fmt.Errorf("there is no input %q; Inputs lists those that there are", topic)
		}
		w.drop(schema.WatermarkOf(topic))
		return nil
	})
}

func (w *writing) has(store string) bool {
	return slices.ContainsFunc(w.manifest.Stores, func(s checkpoint.Store) bool { return schema.Covers(store, s.Name) })
}

func (w *writing) drop(store string) {
	m := &w.manifest
	for i, in := range m.Inputs {
		if schema.Covers(store, in.Table) {
			m.Inputs[i].Table = "" // Its next rows are not the topic's.
		}
	}
	m.Stores = slices.DeleteFunc(m.Stores, func(s checkpoint.Store) bool { return schema.Covers(store, s.Name) })
	m.Scalars = slices.DeleteFunc(m.Scalars, func(s checkpoint.Scalar) bool { return schema.Covers(store, s.Name) })
	m.Schemas = slices.DeleteFunc(m.Schemas, func(s schema.Store) bool { return schema.Covers(store, s.Name) })
}

// Write writes the savepoint to a location that has none. If it fails, there is
// no savepoint there.
func (d *Draft) Write(ctx context.Context, at Location) (err error) {
	defer func() { err = failed(err) }()
	storage, release, err := checkpoint.OpenStorage(ctx, at.URL, at.OpenBucket)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	w := &writing{ctx: ctx, base: d.base}
	if w.out, err = job.NewSavepoint(ctx, storage); err != nil {
		return err
	}
	if w.base == nil {
		w.base = &Savepoint{manifest: &checkpoint.Manifest{Time: time.Now()}}
	}
	m := &w.manifest
	*m = *w.base.manifest
	m.Stores, m.Scalars, m.Schemas, m.Inputs = slices.Clone(m.Stores), slices.Clone(m.Scalars), slices.Clone(m.Schemas), slices.Clone(m.Inputs)
	for _, store := range m.Stores {
		w.lastID = max(w.lastID, store.ID)
	}
	for _, change := range d.changes {
		if err := change(w); err != nil {
			return err
		}
	}
	for _, store := range m.Stores {
		group := m.Groups[store.Group]
		err := w.out.AddStore(ctx, store, len(group), func(p int, set func(key, value []byte) error) error {
			// A copy has an ID of its own.
			key := state.Prefix(store.ID)
			id := len(key)
			return backend.Replay(ctx, w.base.log, group[p], job.Rows(func(old, value []byte) error {
				_, n := binary.Uvarint(old)
				key = append(key[:id], old[max(n, 0):]...)
				return set(key, value)
			}))
		})
		if err != nil {
			return err
		}
	}
	return w.out.Publish(ctx, *m)
}
