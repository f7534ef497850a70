package state_test

import (
	"strings"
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

func TestBatchesShrinkWhileTheirRowsAreLarge(t *testing.T) {
	const budget = 8 << 20
	var m *state.Map
	r := newRig(t, setting{lsm: true, budget: budget}, func(set *state.Set) { m = state.NewMap(set, schemaOf[int64, string]("m"), state.KeyValueKind) })
	var key int64
	batch := func(value string) (calls int, peak int64) {
		for left := 1024; left > 0; calls++ {
			for range r.set.Admit(left) {
				m.Put(ptr(key), ptr(value), 0)
				key, left = key+1, left-1
			}
			peak = max(peak, int64(r.set.Rows()*2*len(value)))
		}
		r.set.EnforceBudget()
		return calls, peak
	}
	if _, peak := batch(strings.Repeat("x", 20_000)); peak > budget*3/2 {
		t.Errorf("the working set reached %d bytes of %d", peak, budget)
	}
	for range 10 {
		batch("")
	}
	if calls, _ := batch(""); calls != 1 {
		t.Errorf("a batch of small rows is cut in %d", calls)
	}
}

func TestTheEstimateFollowsValuesThatGetLarger(t *testing.T) {
	var m *state.Map
	r := newRig(t, roomy, func(set *state.Set) { m = state.NewMap(set, schemaOf[int64, string]("m"), state.KeyValueKind) })
	const small, large, size = 50_000, 20_000, 2000
	value := ""
	for k := range int64(small + large) {
		if k == small {
			value = strings.Repeat("x", size)
		}
		if m.Put(ptr(k), ptr(value), 0); k%1000 == 999 {
			r.set.EnforceBudget()
		}
	}
	if bytes := r.set.Usage()[0].Bytes; bytes < 2*large*size*3/4 {
		t.Errorf("values of %d bytes count as %d, and should count twice", large*size, bytes)
	}
}
