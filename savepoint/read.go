package savepoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Rows reads a key-value store, with each row's timestamp, in no useful order.
// An error comes last. The store need not fit in memory.
func Rows[K comparable, V any](ctx context.Context, s *Savepoint, store millrace.Store[K, V]) iter.Seq2[millrace.Record[K, V], error] {
	return read[K, V](ctx, s, declare[K](store.Name, store.Codec), state.KeyValueKind)
}

// Versions is like [Rows] for a versioned store. Each key's versions come
// together, oldest first, with a Record that has no Value for each tombstone.
// Some may be older than the store's History.
func Versions[K comparable, V any](ctx context.Context, s *Savepoint, store millrace.VersionedStore[K, V]) iter.Seq2[millrace.Record[K, V], error] {
	return read[K, V](ctx, s, declare[K](store.Name, store.Codec), state.VersionedKind)
}

func read[K comparable, V any](ctx context.Context, s *Savepoint, store declaration, kind string) iter.Seq2[millrace.Record[K, V], error] {
	return func(yield func(millrace.Record[K, V], error) bool) {
		s.each(ctx, store, kind, func(k, v types.Ptr, at time.Time, err error) bool {
			r := millrace.Record[K, V]{Time: at}
			if k != nil {
				r.Key = *(*K)(k)
			}
			if v != nil {
				r.Value.Value, r.Value.Present = *(*V)(v), true
			}
			return yield(r, err)
		})
	}
}

// A visitor is the body of a loop over records, without their types. The value of a
// tombstone is nil.
type visitor = func(k, v types.Ptr, at time.Time, err error) (more bool)

// errEnough ends a replay when the loop over its rows has ended.
var errEnough = errors.New("enough")

func (s *Savepoint) each(ctx context.Context, store declaration, kind string, visit visitor) {
	if err := s.replay(ctx, store, kind, visit); err != nil && !errors.Is(err, errEnough) {
		visit(nil, nil, time.Time{}, failed(err))
	}
}

func (s *Savepoint) replay(ctx context.Context, declared declaration, kind string, visit visitor) error {
	rows, described, err := declared.schema()
	if err != nil {
		return err
	}
	store, err := s.find(described, kind)
	if err != nil {
		return err
	}
	prefix, decode := state.Prefix(store.ID), rows.DecodeRow
	if kind == state.VersionedKind {
		decode = rows.DecodeVersion
	}
	return backend.Replay(ctx, s.log, slices.Concat(s.manifest.Groups[store.Group]...), job.Rows(func(key, value []byte) error {
		k, row, err := decode(bytes.TrimPrefix(key, prefix), value)
		if err == nil && !visit(k, row.Value, task.UTC(row.Time), nil) {
			return errEnough
		}
		return err
	}))
}

// A declaration is a user's store without its types.
type declaration struct {
	name       string
	key, value *types.Type
	codec      types.Codec // nil for the default
}

func declare[K comparable, V any](name string, c codec.Codec[V]) declaration {
	return declaration{name, types.Of[K](), types.Of[V](), coding.Erase[V](c)}
}

// schema returns how the rows are encoded, and how a manifest describes that.
func (d declaration) schema() (state.Schema, schema.Store, error) {
	key, keyErr := types.KeyOf(d.key)
	c, valueErr := d.codec, coding.Check(d.codec)
	if c == nil {
		c, valueErr = coding.State(d.value)
	}
	if err := cmp.Or(keyErr, valueErr); err != nil {
		return state.Schema{}, schema.Store{}, fmt.Errorf("store %q: %w", d.name, err)
	}
	c = schema.ForState(c)
	return state.Schema{Name: d.name, Key: key, Value: d.value, Codec: c}, schema.Of(d.name, key.Go, d.value.Go, c), nil
}
