package types

// A Pool is a [Type] whose Box and New reuse what has been freed, so that a store whose
// rows come and go allocates nothing for them. It is not safe for concurrent use.
type Pool struct {
	*Type
	free []Ptr
}

// A Pool keeps about as many boxes as a few batches free.
const (
	maxPooled      = 4096
	maxPooledBytes = 256 << 10
)

// NewPool returns an empty Pool.
func NewPool(t *Type) *Pool {
	p := &Pool{Type: new(*t)}
	p.box = func(src Ptr) Ptr {
		last := len(p.free) - 1
		if last < 0 {
			return t.box(src)
		}
		box := p.free[last]
		p.free[last], p.free = nil, p.free[:last]
		t.Copy(box, src)
		return box
	}
	return p
}

// Free takes back a box that nothing will use again. It may be nil.
func (p *Pool) Free(box Ptr) {
	if n := len(p.free); box == nil || n >= maxPooled || uintptr(n)*p.Size >= maxPooledBytes {
		return
	}
	if !p.Flat {
		p.Clear(box)
	}
	p.free = append(p.free, box)
}

// Pooled returns a Key like k whose boxes come from a new Pool.
func (k *Key) Pooled() (*Key, *Pool) {
	pooled, p := *k, NewPool(k.Type)
	pooled.Type = p.Type
	return &pooled, p
}
