package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A locator looks up the keys of several records together.
type locator[K comparable] struct {
	keys  [task.Together]K
	hints [task.Together]state.Hint
}

// locate returns a hint for each of the first records.
func locate[K comparable, V, A any](l *locator[K], rows *state.Map[K, A], records []task.Record[K, V]) []state.Hint {
	keys := l.keys[:min(len(records), task.Together)]
	for i := range keys {
		keys[i] = records[i].Key
	}
	if rows.Locate(keys, l.hints[:]) {
		rows.Warm(func(yield func(K) bool) {
			for i := range records {
				if !yield(records[i].Key) {
					return
				}
			}
		})
		rows.Locate(keys, l.hints[:])
	}
	return l.hints[:len(keys)]
}

// LookAhead returns the Batch of an Emit that updates a table, or nil if the
// table has no use for one.
func LookAhead[K comparable, V, A any](table Table[K, A], update task.Emit[K, V]) task.Batch[K, V] {
	t := table.plain()
	if t == nil {
		return nil
	}
	return func(records []task.Record[K, V]) int {
		hints := locate(&t.ahead, t.rows, records)
		for i := range hints {
			r := &records[i]
			t.hint = hints[i]
			update(r.Key, r.Value, &r.Meta)
		}
		return len(hints)
	}
}
