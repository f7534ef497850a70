package local

import (
	"context"
	"sync"
)

// await releases mu until the next signal, or the end of ctx.
func await(ctx context.Context, mu *sync.Mutex, changed *chan struct{}) error {
	if *changed == nil {
		*changed = make(chan struct{})
	}
	next := *changed
	mu.Unlock()
	defer mu.Lock()
	select {
	case <-next:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func signal(changed *chan struct{}) {
	if *changed != nil {
		close(*changed)
		*changed = nil
	}
}
