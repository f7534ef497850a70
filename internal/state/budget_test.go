package state_test

import (
	"testing"

	"github.com/millrace-streams/millrace/internal/state"
)

func TestTasksShareOneBudget(t *testing.T) {
	const total = 400 << 10
	budget := state.NewBudget(total)
	task := func() (add func(rows int64) (bytes int64)) {
		var m *state.Map
		r := newRig(t, setting{lsm: true, budget: total / 2}, func(set *state.Set) { m = newNumbers(set) })
		r.set.ShareBudget(budget)
		return func(rows int64) int64 {
			for k := range rows {
				m.Put(ptr(k), ptr(k), 0)
			}
			r.set.EnforceBudget()
			return r.set.Usage()[0].Bytes
		}
	}
	first, second := task(), task()
	if bytes := first(3000); bytes <= total/2 || bytes > total {
		t.Fatalf("a task alone keeps %d bytes of %d", bytes, total)
	}
	own := second(1500)
	if own < total/3 {
		t.Fatalf("a task within its share keeps only %d bytes", own)
	}
	if borrowed := first(0); own+borrowed > total {
		t.Fatalf("the tasks keep %d and %d bytes of %d", borrowed, own, total)
	}
}
