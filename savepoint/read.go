package savepoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// Rows reads a key-value store, with each row's timestamp, in no useful order.
// An error comes last. The store need not fit in memory.
func Rows[K comparable, V any](ctx context.Context, s *Savepoint, store millrace.Store[K, V]) iter.Seq2[millrace.Record[K, V], error] {
	return read(ctx, s, store.Name, store.Codec, state.KeyValueKind, state.DecodeRow[K, V])
}

// Versions is like [Rows] for a versioned store. Each key's versions come
// together, oldest first, with a Record that has no Value for each tombstone.
// Some may be older than the store's History.
func Versions[K comparable, V any](ctx context.Context, s *Savepoint, store millrace.VersionedStore[K, V]) iter.Seq2[millrace.Record[K, V], error] {
	return read(ctx, s, store.Name, store.Codec, state.VersionedKind, state.DecodeVersion[K, V])
}

// errEnough ends a replay when the loop over its rows has ended.
var errEnough = errors.New("enough")

func read[K comparable, V any](ctx context.Context, s *Savepoint, name string, chosen codec.Codec[V], kind string,
	decode func(state.Schema[K, V], []byte, []byte) (K, state.Maybe[V], int64, error),
) iter.Seq2[millrace.Record[K, V], error] {
	each := func(yield func(millrace.Record[K, V], error) bool) error {
		rows, err := schemaOf[K](name, chosen)
		if err != nil {
			return err
		}
		store, err := s.find(schema.Of[K](name, rows.Codec), kind)
		if err != nil {
			return err
		}
		prefix := state.Prefix(store.ID)
		return job.Replay(ctx, s.log, slices.Concat(s.manifest.Groups[store.Group]...), job.Rows(func(key, value []byte) error {
			k, v, at, err := decode(rows, bytes.TrimPrefix(key, prefix), value)
			if err == nil && !yield(millrace.Record[K, V]{Key: k, Value: millrace.Optional[V](v), Time: task.UTC(at)}, nil) {
				return errEnough
			}
			return err
		}))
	}
	return func(yield func(millrace.Record[K, V], error) bool) {
		if err := each(yield); err != nil && !errors.Is(err, errEnough) {
			yield(millrace.Record[K, V]{}, failed(err))
		}
	}
}

func schemaOf[K comparable, V any](name string, c codec.Codec[V]) (state.Schema[K, V], error) {
	order, keyErr := typeinfo.OrderOf[K]()
	valueErr := codec.Check(c)
	if c == nil {
		c, valueErr = codec.State[V]()
	}
	if err := cmp.Or(keyErr, valueErr); err != nil {
		return state.Schema[K, V]{}, fmt.Errorf("store %q: %w", name, err)
	}
	return state.Schema[K, V]{Name: name, Order: order, Codec: schema.ForState(c)}, nil
}
