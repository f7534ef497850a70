package lsm

import (
	"context"
	"slices"
)

// freeze hands the memtable to the background. The lock must be held.
func (d *DB) freeze() {
	if d.frozen = slices.Insert(d.frozen, 0, d.mem); len(d.frozen) == 1 {
		d.background.Go(d.flush)
	}
	if d.mem, d.spare = d.spare, nil; d.mem == nil {
		d.mem = newMemtable(d.memtableBytes)
	}
}

// flush turns the frozen memtables into runs, oldest first.
func (d *DB) flush() {
	for more := true; more; {
		d.mu.Lock()
		mem, older := d.frozen[len(d.frozen)-1], acquire(d.runs)
		d.mu.Unlock()

		var m merger
		m.add(mem.cursor(), mem.dropped)
		flushed := d.writeRun(&m, older, mem.growth, &d.cfg.Counters.Flushed)
		release(older)

		d.mu.Lock()
		d.runs = slices.Concat(flushed, d.runs)
		if mem.snapshot != nil {
			mem.snapshot.fix(d.runs, d.err())
		}
		mem.reset()
		d.frozen, d.spare = slices.Delete(d.frozen, len(d.frozen)-1, len(d.frozen)), mem
		more = len(d.frozen) > 0
		d.compact()
		d.changed.Broadcast()
		d.mu.Unlock()
	}
	d.pin()
}

// A Snapshot is the content of a DB at one moment.
type Snapshot struct {
	fixed chan struct{}
	runs  []*run
	err   error
}

// A SizedFile is a File that has been written.
type SizedFile struct {
	File
	Size int64
}

// Snapshot fixes the present content, and returns at once. The last Snapshot must be out of use.
func (d *DB) Snapshot() (*Snapshot, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.err(); err != nil {
		return nil, err
	}
	d.snapshot = &Snapshot{fixed: make(chan struct{})}
	if d.mem.bytes() == 0 && len(d.frozen) == 0 {
		d.snapshot.fix(d.runs, nil)
	} else {
		d.mem.snapshot = d.snapshot
		d.freeze()
	}
	return d.snapshot, nil
}

func (s *Snapshot) fix(runs []*run, err error) {
	s.runs, s.err = acquire(runs), err
	close(s.fixed)
}

// Files waits for the Snapshot's files, and returns them oldest first. They stay open
// until it is released. Any goroutine may call it.
func (s *Snapshot) Files(ctx context.Context) (files []SizedFile, _ error) {
	select {
	case <-s.fixed:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for _, r := range slices.Backward(s.runs) {
		files = append(files, r.SizedFile)
	}
	return files, s.err
}

// Release ends the use of the files that [Snapshot.Files] has returned.
func (s *Snapshot) Release() {
	release(s.runs)
	s.runs = nil
}
