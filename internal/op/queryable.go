package op

import (
	"iter"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A Notifier tells a store's watchers of its changes. Test On first: while nobody
// watches, that is all that a change costs.
type Notifier[K comparable] struct {
	*queryable.Partition
	encode func([]byte, K) []byte
}

// serve lets queries read a store of o's task.
func serve[K comparable](o *task.Op, name string, order *typeinfo.Order[K], keys func(state.Range[K]) iter.Seq[K], rows func(K, *queryable.Filter, func(queryable.Row) bool)) Notifier[K] {
	t := queryable.New(o.State, &o.Watermark, order, keys, rows)
	o.Queryable[name] = t
	return Notifier[K]{t, order.Append}
}

// Watched reports whether a change of k is to be told, with Changed.
func (t Notifier[K]) Watched(k K) bool { return t.Wants(t.encode(t.Scratch(), k)) }

// ServeMap lets queries read a store of one timestamped value for each key.
func ServeMap[K comparable, V any](o *task.Op, name string, rows *state.Map[K, V]) Notifier[K] {
	*task.Store[*state.Map[K, V]](o.Task, name) = rows
	return serve(o, name, &rows.Order, rows.Keys, func(k K, _ *queryable.Filter, yield func(queryable.Row) bool) {
		if row := rows.Get(k); row.Present {
			yield(queryable.Row{Value: row.Value, Time: row.Time})
		}
	})
}

// hides reports whether a reader from outside, who has no record to go by, should
// take an entry to have expired.
func (l *lifetime[K]) hides(stamp, wallClock int64) bool {
	return l.Span > 0 && (stamp+l.Span <= *l.clock || l.Domain == WallClock && stamp+l.Span <= wallClock)
}
