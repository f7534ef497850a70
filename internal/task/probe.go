package task

import (
	"unsafe"

	"github.com/millrace-streams/millrace/internal/state"
)

// A probe knows which record an operator has in hand. It lets a runtime with a
// [Pace] tell a function that never returns from one that is slow, and name it.
type probe struct {
	label string
	calls uint64

	// first is nil between calls. In a batch, the record is cursor.At strides on.
	first  *Meta
	stride uintptr
	length int
	cursor *Cursor

	origin uint32 // of records that have none yet
}

func (t *Task) newProbe(label string, cursor *Cursor) *probe {
	p := &probe{label: label, cursor: cursor}
	t.probes = append(t.probes, p)
	return p
}

func (p *probe) beginBatch(first *Meta, stride uintptr, length int) {
	*p.cursor = Cursor{}
	p.calls++
	p.first, p.stride, p.length = first, stride, length
}

func (p *probe) end() { p.first, p.stride = nil, 0 }

// Probed returns an operator's input such that [Task.Locate] can find the record in
// it. The batch may be nil. If it calls a user's function, it must keep to the cursor.
func Probed[K comparable, V any](t *Task, label string, cursor *Cursor, emit Emit[K, V], batch BatchFunc[K, V]) (Emit[K, V], BatchFunc[K, V]) {
	if t.Pace == nil {
		return emit, batch
	}
	p := t.newProbe(label, cursor)
	one := func(k K, v V, m *Meta) {
		p.calls++
		p.first = m
		emit(k, v, m)
		p.first = nil
	}
	if batch == nil {
		return one, nil
	}
	return one, func(records []Record[K, V]) int {
		p.beginBatch(&records[0].Meta, unsafe.Sizeof(records[0]), len(records))
		n := batch(records)
		p.end()
		return n
	}
}

// Beat counts as progress for [Task.Heartbeat].
func (t *Task) Beat() { t.runs++ }

// The next two are called from another goroutine, and read words that the task
// writes plainly: an atomic write would cost each record more than most operators do.
// A stale word only looks like progress, or like none for a moment.

// Heartbeat returns a number that changes with each record, and whether the task is
// at work. It may be called from any goroutine.
//
//go:norace
func (t *Task) Heartbeat() (beat uint64, busy bool) {
	beat, busy = t.runs+t.received+t.fired, t.View().BusySince != state.End
	for _, p := range t.probes {
		beat += p.calls<<16 + uint64(p.cursor.At)
		busy = busy || p.first != nil
	}
	return beat, busy
}

// Locate describes the operator and the record that a task is at, if its heartbeat stays
// at beat. It may be called from any goroutine.
//
//go:norace
func (t *Task) Locate(beat uint64) (operator, record string) {
	// Calls nest downstream, so the last is the innermost.
	for i := len(t.probes) - 1; i >= 0; i-- {
		p := t.probes[i]
		first, offset := p.first, p.stride*uintptr(min(p.cursor.At, p.length-1))
		if now, _ := t.Heartbeat(); first == nil || now != beat {
			continue
		}
		at := (*Meta)(unsafe.Add(unsafe.Pointer(first), offset))
		m := Meta{Time: at.Time, Offset: at.Offset, Origin: at.Origin}
		if p.origin != 0 {
			m.Origin = p.origin
		}
		return p.label, t.place(&m)
	}
	if o := t.advancing; o != nil {
		return o.Label, "a timer, window or held record that is due"
	}
	if t.Gates != nil {
		return "a function or codec of a table that a backfill reads", "a saved row"
	}
	return "the codec of a store or a shuffle", "a row or record that is being encoded or decoded"
}
