// Package join holds the operators that bring streams and tables together by key.
package join

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Joiner is a user's function that gives the result for a key and a value of each
// side. The value of a side that the function takes as optional may be nil.
type Joiner = udf.Func3

// A KeyFunc is a user's function that sets key to the one that a record or a row
// refers to, and reports whether there is one.
type KeyFunc = func(key, k, v types.Ptr) bool

// touch is the Touch of a store, as the [task.Loader] for an input that only writes to it.
type touch func(types.Column, types.Selection)

func (t touch) Load(keys types.Column, rows types.Selection) { t(keys, rows) }

// call sets result, unless the function fails.
func call(join Joiner, result, k, l, r types.Ptr) error {
	return state.Try(func() { join(result, k, l, r) })
}

// outOfOrder counts a change that a join of tables drops for being so.
func outOfOrder(o *task.Op, c task.Change) bool {
	if c.Stale {
		o.Counts.Dropped++
	}
	return c.Stale
}
