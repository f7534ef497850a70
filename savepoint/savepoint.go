// Package savepoint reads and writes a job's state offline: to audit it, to
// bootstrap a new job from history, or to repair it.
//
// A running job's savepoints come from the Savepoint method of either runtime's App.
package savepoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
)

// A Location is where a savepoint is.
type Location struct {
	// URL is a path, a file:// URL, or a URL that OpenBucket opens.
	URL string

	// OpenBucket opens URLs other than file://. Set it to cloud.Open for s3://,
	// gs:// and azblob://.
	OpenBucket func(ctx context.Context, url string) (millrace.Bucket, error)
}

// Dir returns the Location of a directory.
func Dir(path string) Location { return Location{URL: path} }

// A Savepoint is open for reading. It is safe for concurrent use.
type Savepoint struct {
	log      *checkpoint.Log
	manifest *checkpoint.Manifest
	release  func() error
}

// Open opens a savepoint, which must be closed. Each file is checked against
// its checksum when it is read.
func Open(ctx context.Context, at Location) (*Savepoint, error) {
	storage, release, err := checkpoint.OpenStorage(ctx, at.URL, at.OpenBucket)
	if err != nil {
		return nil, failed(err)
	}
	log, m, err := job.OpenSavepoint(ctx, storage)
	if err != nil {
		return nil, failed(errors.Join(err, release()))
	}
	return &Savepoint{log, m, release}, nil
}

func failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("savepoint: %w", err)
}

// Close releases the connection to the savepoint's location.
func (s *Savepoint) Close() error { return failed(s.release()) }

// Time returns when the state was as the savepoint has it.
func (s *Savepoint) Time() time.Time { return s.manifest.Time }

// A Store describes the state that is saved under one name: a store of the
// user's, or the buffers of an operator.
type Store struct {
	Name string `json:"name"`

	// Kind is "key-value", "versioned", or a description of windows or buffers.
	Kind string `json:"kind"`

	// Bytes is its size in the savepoint.
	Bytes int64 `json:"bytes"`
}

// Stores lists the stores by name.
func (s *Savepoint) Stores() []Store {
	var stores []Store
	for _, part := range s.manifest.Stores {
		name, _, inner := strings.Cut(part.Name, "/")
		i := slices.IndexFunc(stores, func(s Store) bool { return s.Name == name })
		if i < 0 {
			i, stores = len(stores), append(stores, Store{Name: name, Kind: part.Kind})
		}
		if !inner {
			stores[i].Kind = part.Kind
		}
		for _, blob := range slices.Concat(s.manifest.Groups[part.Group]...) {
			stores[i].Bytes += blob.Size
		}
	}
	slices.SortFunc(stores, func(a, b Store) int { return strings.Compare(a.Name, b.Name) })
	return stores
}

// An Input says how far one partition of a topic had been read.
type Input struct {
	Topic     string `json:"topic"`
	Partition string `json:"partition"`

	// Position is in the source's own form.
	Position string `json:"position"`
	Ended    bool   `json:"ended"`
}

// Inputs lists the source partitions.
func (s *Savepoint) Inputs() (inputs []Input) {
	for _, in := range s.manifest.Inputs {
		inputs = append(inputs, Input{in.Topic, in.Partition, in.Position, in.Done})
	}
	return inputs
}

// find returns the store of a name, if it is of the kind and types expected.
func (s *Savepoint) find(want schema.Store, kind string) (checkpoint.Store, error) {
	i := slices.IndexFunc(s.manifest.Stores, func(s checkpoint.Store) bool { return s.Name == want.Name })
	if i < 0 {
		return checkpoint.Store{}, s.missing(want.Name)
	}
	store := s.manifest.Stores[i]
	saved, described := schema.Find(s.manifest.Schemas, want.Name)
	const withTopology = "read it with its topology, in Windows or in a millracetest.Driver that has Config.FromSavepoint"
	switch {
	case saved.Value.Aggregators != "":
		return store, fmt.Errorf("store %q has the accumulators of ready aggregators, and not their results; %s", want.Name, withTopology)
	case store.Kind != state.KeyValueKind && store.Kind != state.VersionedKind:
		return store, fmt.Errorf("store %q is saved as %q, not %q; %s", want.Name, store.Kind, kind, withTopology)
	case store.Kind != kind:
		return store, fmt.Errorf("store %q is saved as %q, not %q; declare it as the job did", want.Name, store.Kind, kind)
	case described:
		if refusal := new(schema.Catalog).Check(saved, want); refusal != nil {
			return store, fmt.Errorf("store %q does not fit its saved state: %s; declare it as the job did", want.Name, refusal.Cause)
		}
	}
	return store, nil
}

func (s *Savepoint) missing(name string) error {
	var names []string
	for _, store := range s.Stores() {
		names = append(names, store.Name)
	}
	return fmt.Errorf("there is no store %q; the savepoint has %q", name, names)
}
