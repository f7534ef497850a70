package types

import (
	"strings"
	"testing"
	"time"
)

func weighs[T any](t *testing.T, v T, least, most int) {
	t.Helper()
	if got := Of[T]().Weigh(Ptr(&v)); got < least || got > most {
		t.Errorf("%T weighs %d, want %d to %d", v, got, least, most)
	}
}

func TestSizes(t *testing.T) {
	kilobyte := strings.Repeat("x", 1000)
	list, table := make([]string, 1000), map[int]string{}
	for i := range list {
		list[i], table[i] = kilobyte, kilobyte
	}
	weighs(t, kilobyte, 1000, 1000)
	weighs(t, make([]int32, 1, 100), 400, 400)
	weighs(t, [2]*int64{nil, new(int64)}, 8, 8)
	weighs(t, list, 1_008_000, 1_016_000)
	weighs(t, table, 1_010_000, 1_060_000)
	weighs(t, map[int]int(nil), 0, 0)
	weighs(t, []any{nil, 1}, 17, 100)
	weighs(t, tree{left: &tree{names: list}}, 1_000_000, 1_020_000)
	weighs(t, newKnot(), 1, sizeLimit) // It has no end, so the estimate must stop by itself.
	if !Of[[2]struct{ At time.Time }]().Weightless() || !Of[int]().Weightless() {
		t.Error("a flat type has a sizer")
	}
}

func TestSizerDoesNotAllocate(t *testing.T) {
	type value struct {
		name  string
		items []int
		tags  []string
	}
	typ, v := Of[value](), &value{"a", []int{1}, []string{"b"}}
	if n := testing.AllocsPerRun(10, func() { typ.Weigh(Ptr(v)) }); n > 0 {
		t.Errorf("it allocates %v times", n)
	}
}
