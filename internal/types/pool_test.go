package types

import "testing"

func TestPoolReusesEachFreedBoxOnce(t *testing.T) {
	pool := NewPool(Of[string]())
	first := pool.Box(Ptr(new("a")))
	if pool.Free(first); *As[string](first) != "" {
		t.Error("a freed box keeps its value alive")
	}
	second, third := pool.Box(Ptr(new("b"))), pool.Box(Ptr(new("c")))
	if second != first || third == first {
		t.Errorf("freed %p, and then got %p and %p", first, second, third)
	}
	if got := *As[string](second) + *As[string](third); got != "bc" {
		t.Errorf("the boxes hold %q", got)
	}
}

func TestPoolKeepsFewLargeBoxes(t *testing.T) {
	large := Of[[maxPooledBytes / 2]byte]()
	pool := NewPool(large)
	for range 5 {
		pool.Free(large.New())
	}
	if len(pool.free) != 2 {
		t.Errorf("it keeps %d", len(pool.free))
	}
}
