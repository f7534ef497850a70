package task

// An Emit takes one record. It must not change or keep m.
type Emit[K comparable, V any] = func(k K, v V, m *Meta)

// A BatchFunc does what an [Emit] would for the first n of some records, at least
// one. An operator offers it where that spares each record calls or cache misses.
// It may change the records.
type BatchFunc[K comparable, V any] = func(records []Record[K, V]) (n int)

// An Outlet is an output of an operator. Its consumers run depth first, in the
// order that they subscribed.
type Outlet[K comparable, V any] struct {
	Emit       Emit[K, V]
	emitBatch  BatchFunc[K, V] // that of its only consumer, or nil
	subscribed bool
}

// A Port names an Outlet in every task.
type Port[K comparable, V any] struct {
	slot Slot[Outlet[K, V]]

	// Connected says that the topology has a consumer for it.
	Connected bool
}

// In returns the port's Outlet in t.
func (p *Port[K, V]) In(t *Task) *Outlet[K, V] {
	out := p.slot.In(t)
	if out.Emit == nil {
		out.Emit = func(K, V, *Meta) {}
	}
	return out
}

// Subscribed reports whether anything consumes the Outlet. That is known only
// once the whole task is built.
func (out *Outlet[K, V]) Subscribed() bool { return out.subscribed }

// EmitAll is Emit for each of the records.
func (out *Outlet[K, V]) EmitAll(records []Record[K, V]) {
	if out.emitBatch != nil {
		for len(records) > 0 {
			records = records[out.emitBatch(records):]
		}
		return
	}
	emit := out.Emit
	for i := range records {
		r := &records[i]
		emit(r.Key, r.Value, &r.Meta)
	}
}

// Relay makes the consumers that next has so far consumers of out.
func (out *Outlet[K, V]) Relay(next *Outlet[K, V]) { out.Subscribe(next.Emit, next.emitBatch) }

// Subscribe adds a consumer. Its batch may be nil.
func (out *Outlet[K, V]) Subscribe(next Emit[K, V], emitBatch BatchFunc[K, V]) {
	if first := out.Emit; out.subscribed {
		out.emitBatch, out.Emit = nil, func(k K, v V, m *Meta) {
			first(k, v, m)
			next(k, v, m)
		}
		return
	}
	out.Emit, out.emitBatch, out.subscribed = next, emitBatch, true
}
