package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/op/window"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Suppression says how long [Suppress] holds updates back.
type Suppression struct {
	// For is how long, in event time, from a key's first held update until its
	// last is emitted. Later updates do not restart it.
	For time.Duration

	// MaxRecords and MaxBytes limit what each task holds: the keys, and the
	// encoded size of each with its new and old rows. Zero is no limit. Over a
	// limit, the keys that have waited longest are emitted early.
	MaxRecords int
	MaxBytes   int64

	// FailWhenFull stops the job instead of emitting early.
	FailWhenFull bool

	_ [0]func() // not comparable, so that it can gain a function
}

// Suppress returns the table with fewer updates: a key's are held back, in
// state, and only the last is emitted. Unlike the record cache it goes by event
// time, namely the highest timestamp that its task has seen. Joins and old
// values see the rows as they were last emitted. The table must not be versioned.
func Suppress[K comparable, V any](t Table[K, V], how Suppression, options ...Option) Table[K, V] {
	return Table[K, V]{rel: t.rel.suppress(how, options)}
}

func (t relation) suppress(how Suppression, options []Option) relation {
	s := newStep(t.graph, "Suppress", options)
	s.Stateful, s.Holds, s.Relays, s.Transient = true, true, true, true
	if t.versioned {
		s.buildError("the table of %q is versioned, and suppressing it would lose versions; keep it in a plain Store first, with Materialize", t.lineage)
	}
	switch {
	case how.MaxRecords < 0 || how.MaxBytes < 0:
		s.buildError("MaxRecords is %d and MaxBytes is %d; make each positive, or zero for no limit", how.MaxRecords, how.MaxBytes)
	case how.FailWhenFull && how.MaxRecords == 0 && how.MaxBytes == 0:
		s.buildError("FailWhenFull is set with no limit to reach; set MaxRecords or MaxBytes")
	}
	shape := t.shape()
	spec := window.Suppress{
		Schema: schemaOf(s, s.ownStore(t.lineage+"-suppress"), shape.Key.Type, shape.Value, t.codec, nil),
		For:    s.millis("the suppression's For", how.For, 0), MaxRecords: int64(how.MaxRecords), MaxBytes: how.MaxBytes, FailWhenFull: how.FailWhenFull,
	}
	t.wantOld()
	suppressed := relation{wantOld: func() {}}
	if t.view != nil {
		suppressed.view = new(task.Slot[table.View])
	}
	if t.replayable() {
		s.Replay = table.Replay(suppressed.view)
	}
	suppressed.flow = s.pipe(t.flow, shape, func(o *task.Op, out *task.Outlet) task.Consumer {
		suppressor := spec.Build(o, out)
		if t.view != nil {
			*suppressed.view.In(o.Task) = suppressor.View(t.view.In(o.Task))
		}
		return suppressor.Input()
	}).with(t.codec)
	return suppressed
}
