package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A locator looks up the keys of several records together.
type locator[K comparable] struct {
	keys  [task.PrefetchSize]K
	hints [task.PrefetchSize]state.Hint
}

// keysOf returns the keys of the first records.
func keysOf[K comparable, V any](l *locator[K], records []task.Record[K, V]) []K {
	keys := l.keys[:min(len(records), task.PrefetchSize)]
	for i := range keys {
		keys[i] = records[i].Key
	}
	return keys
}

// locate returns a hint for each of the first records.
func locate[K comparable, V, A any](l *locator[K], rows *state.Map[K, A], records []task.Record[K, V]) []state.Hint {
	keys := keysOf(l, records)
	if rows.Locate(keys, l.hints[:]) {
		rows.LoadKeys(func(yield func(K) bool) {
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

// LookAhead returns the BatchFunc of an Emit that updates a table, or nil if the
// table has no use for one.
func LookAhead[K comparable, V, A any](o *task.Op, table Table[K, A], update task.Emit[K, V]) task.BatchFunc[K, V] {
	t := table.plain()
	if t == nil {
		return nil
	}
	return func(records []task.Record[K, V]) int {
		hints := locate(&t.ahead, t.rows, records)
		for c := o.Cursor(); c.At < len(hints); c.At++ {
			r := &records[c.At]
			t.hint = hints[c.At]
			update(r.Key, r.Value, &r.Meta)
		}
		return len(hints)
	}
}

// LookAheadKeyed returns the BatchFunc of an input of a processor, or nil if that has
// no keyed state.
func LookAheadKeyed[K comparable, V any](p *Keys[K], call task.Emit[K, V]) task.BatchFunc[K, V] {
	if len(p.prefetch) == 0 {
		return nil
	}
	return func(records []task.Record[K, V]) int {
		keys := keysOf(&p.ahead, records)
		for _, prefetch := range p.prefetch {
			prefetch(keys, p.ahead.hints[:])
		}
		for c := p.Cursor(); c.At < len(keys); c.At++ {
			r := &records[c.At]
			call(r.Key, r.Value, &r.Meta)
		}
		return len(keys)
	}
}
