package state

import "errors"

// A Spiller takes state to a [Disk] once it has outgrown memory.
type Spiller interface {
	// BeginSpill returns an empty Disk.
	BeginSpill() (Disk, error)

	// EndSpill says that the Disk has every row, and is the only backend from now on.
	EndSpill()
}

// spill is the move of a Set from a log to a Disk. It takes many batches, so that none
// waits long. Meanwhile changes go to both, and a renewal copies the other rows.
type spill struct {
	Spiller
	disk   Disk // nil until it begins
	passes int  // of renewal that have yet to end
}

// spillRows is few enough to be written in some milliseconds.
const spillRows = 16 << 10

// SpillTo lets a Set that is not on a Disk move to one if it outgrows its budget.
func (s *Set) SpillTo(to Spiller) { s.spill = spill{Spiller: to} }

// Spilling reports whether a spill has begun and not ended.
func (s *Set) Spilling() bool { return s.spill.disk != nil }

func (s *Set) beginSpill() {
	disk, err := s.spill.BeginSpill()
	if err != nil {
		panic(Fault{err})
	}
	s.spill.disk, s.backend = disk, Tee{s.backend, disk}
	// The rows that a renewal has passed already need another.
	if s.spill.passes = 1; s.midRenewal {
		s.spill.passes++
	}
}

// spillSome copies rows faster than the operators add them.
func (s *Set) spillSome() {
	quota := max(min(spillRows, s.Rows()/8+1), 4*s.changed())
	s.Commit()
	both := s.backend
	s.backend = s.spill.disk
	s.flushRenewing(func() {
		if s.renew(quota) {
			s.spill.passes--
		}
	})
	if s.spill.passes > 0 {
		s.backend = both
		return
	}
	s.spill.EndSpill()
	s.disk, s.spill = s.spill.disk, spill{}
}

// FinishSpill does what is left of a spill, if one has begun.
func (s *Set) FinishSpill() {
	for s.Spilling() {
		s.spillSome()
	}
}

// Restorer returns the Backend through which saved rows come into the Set and its
// backend. Unlike [Set.Loader], it keeps within the budget. [Set.Refresh] must follow.
func (s *Set) Restorer() Backend { return restorer{s} }

type restorer struct{ set *Set }

func (r restorer) Set(key, value []byte) error {
	return r.write(len(value), func(b Backend) error { return b.Set(key, value) })
}

func (r restorer) Delete(key []byte) error {
	return r.write(0, func(b Backend) error { return b.Delete(key) })
}

func (r restorer) DeletePrefix(prefix []byte) error {
	return r.write(0, func(b Backend) error { return b.DeletePrefix(prefix) })
}

func (r restorer) write(size int, write func(Backend) error) (err error) {
	s := r.set
	if err := write(s.backend); err != nil || s.disk != nil {
		s.outdated = true
		return err
	}
	if err := write(loader{s}); err != nil {
		return err
	}
	const rowBytes, weighEvery = 64, 64 << 10
	if s.unweighed += rowBytes + size; s.unweighed < weighEvery || s.spill.Spiller == nil {
		return nil
	}
	defer Recover(&err)
	s.unweighed = 0
	if _, bytes := s.size(); !s.Spilling() && bytes > s.limit(bytes) {
		s.beginSpill()
	}
	s.FinishSpill()
	return nil
}

// Refresh has the stores forget their rows, if the Disk has changed beneath them.
func (s *Set) Refresh() (err error) {
	defer Recover(&err)
	if s.outdated {
		s.outdated = false
		for _, st := range s.stores {
			st.forgetAll()
			st.markPartial()
		}
		s.limit(0)
	}
	return nil
}

// A Tee writes to two Backends.
type Tee [2]Backend

// Set implements [Backend].
func (t Tee) Set(key, value []byte) error {
	return errors.Join(t[0].Set(key, value), t[1].Set(key, value))
}

// Delete implements [Backend].
func (t Tee) Delete(key []byte) error { return errors.Join(t[0].Delete(key), t[1].Delete(key)) }

// DeletePrefix implements [Backend].
func (t Tee) DeletePrefix(prefix []byte) error {
	return errors.Join(t[0].DeletePrefix(prefix), t[1].DeletePrefix(prefix))
}
