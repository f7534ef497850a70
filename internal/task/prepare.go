package task

import (
	"cmp"
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// Prepare gives some rows the keys and times that the topic computes for them, and calls
// fail for those that it cannot, in no order. It may run on another goroutine than the task.
func (f *SourcePartition) Prepare(b *Batch, rows types.Selection, fail func(i int32, cause error)) {
	f.prepare(b, rows, fail, &f.timed)
}

func (f *SourcePartition) prepare(b *Batch, rows types.Selection, fail func(int32, error), timed *bool) {
	rows = sift(b, rows, fail, func(rows types.Selection) error { return f.computeKeys(b, rows) })
	sift(b, rows, fail, func(rows types.Selection) error { return f.computeTimes(b, rows, timed) })
}

// sift runs a loop over rows, again after each row at which it fails or panics. It
// returns the rows that did not.
func sift(b *Batch, rows types.Selection, fail func(int32, error), loop func(types.Selection) error) types.Selection {
	var good types.Selection
	for rest := rows; ; {
		var err error
		panicked := state.Try(func() { err = loop(rest) })
		switch err = cmp.Or(panicked, err); {
		case err == nil && len(rest) == len(rows):
			return rows
		case err == nil:
			return append(good, rest...)
		}
		n := slices.Index(rest, b.At)
		fail(b.At, err)
		good, rest = append(good, rest[:n]...), rest[n+1:]
	}
}

func (f *SourcePartition) computeKeys(b *Batch, rows types.Selection) error {
	var own types.Ptr
	if f.comparesKeys() {
		own = f.Shape.Key.New()
	} else if !f.Shape.Key.Loose && b.ordinary(rows) {
		if f.Key != nil {
			f.Key(b.Keys, b, rows)
		}
		return nil
	}
	for n := range rows {
		if err := f.prepareKey(b, rows[n:n+1], own); err != nil {
			return err
		}
	}
	return nil
}

// ordinary reports whether all of some rows have keys and values.
func (b *Batch) ordinary(rows types.Selection) bool {
	if b.Ordinary {
		return true
	}
	meta := b.Meta
	for _, i := range rows {
		if m := &meta[i]; m.Flags != 0 || m.Deleted {
			return false
		}
	}
	return true
}

func (f *SourcePartition) computeTimes(b *Batch, rows types.Selection, timed *bool) error {
	if f.Times == nil {
		f.noteTimes(b.Meta, rows, timed)
		return nil
	}
	if b.ordinary(rows) {
		return f.Times(b, rows)
	}
	for n, i := range rows {
		if m := &b.Meta[i]; !m.Deleted {
			if err := f.Times(b, rows[n:n+1]); err != nil {
				return err
			}
		} else if !f.TimedDeletes || m.Time == NoTime {
			m.Time = undated
		}
	}
	return nil
}

// noteTimes prepares records that keep their own times.
func (f *SourcePartition) noteTimes(meta []Meta, rows types.Selection, timed *bool) {
	for _, i := range rows {
		switch m := &meta[i]; {
		case m.Time == NoTime:
			if *timed {
				m.Time = undated
			}
		case f.Ingress:
			m.Time = NoTime
		case !*timed:
			*timed = true
		}
	}
}
