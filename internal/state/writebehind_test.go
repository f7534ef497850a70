package state_test

import (
	"testing"

	"github.com/millrace-streams/millrace/internal/state"
)

func TestColdRowsAreWrittenBackBeforeTheCheckpoint(t *testing.T) {
	const keys = 10_000
	var m *state.Map
	r := newRig(t, setting{"lsm", true, 1 << 30}, func(set *state.Set) { m = newNumbers(set) })
	pass := func(value int64) (writes int64) {
		before := r.set.Usage()[0].Writes
		for k := range int64(keys) {
			if m.Put(ptr(k), ptr(value), 0); k%100 == 0 {
				r.set.EnforceBudget()
			}
		}
		return r.set.Usage()[0].Writes - before
	}
	pass(1)
	r.checkpoint()
	r.restore()
	if writes := pass(2); writes < keys*3/4 {
		t.Errorf("%d of %d rows read from disk were written back early, want most", writes, keys)
	}
	if writes := pass(3); writes != 0 {
		t.Errorf("%d rows in memory were written back early, want none", writes)
	}
	r.checkpoint()
	if got := r.stored(); got != keys {
		t.Errorf("the checkpoint has %d rows, want %d", got, keys)
	}
}
