package backend

import "sync/atomic"

// A trimmer has the C allocator give freed memory back now and then. With cgo,
// Pebble's blocks and memtables come from there, and glibc keeps what each
// thread's arena once held, which adds up to several times the budget.
type trimmer struct {
	every   int64 // bytes read or written, which is about what has been freed
	churned atomic.Int64
}

func (t *trimmer) churn(bytes int) {
	if now := t.churned.Add(int64(bytes)); now/t.every != (now-int64(bytes))/t.every {
		go trim()
	}
}
