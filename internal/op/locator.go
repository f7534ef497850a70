package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A locator looks up the keys of the records that are about to arrive all
// together, and hands out the results as they do.
type locator[K comparable] struct {
	locate func([]K, []state.Hint)
	keys   [task.Previewed]K
	hints  [task.Previewed]state.Hint
	used   uint
}

func (l *locator[K]) next() state.Hint {
	l.used++
	return l.hints[(l.used-1)%task.Previewed]
}

// Previewer returns the function for [task.Edge.Preview] of the records that
// update a table, or nil if the table has no use for one.
func Previewer[K comparable, V, A any](table Table[K, A]) func([]task.Record[K, V]) {
	l := table.locator()
	if l == nil {
		return nil
	}
	return func(records []task.Record[K, V]) { l.locate(keysOf(l, records), l.hints[:]) }
}

// keysOf starts l on some records, and returns the keys to set its hints for.
func keysOf[K comparable, V any](l *locator[K], records []task.Record[K, V]) []K {
	for i := range records {
		l.keys[i] = records[i].Key
	}
	l.used = 0
	return l.keys[:len(records)]
}
