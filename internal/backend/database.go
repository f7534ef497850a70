package backend

import (
	"errors"
	"iter"

	"github.com/millrace-streams/millrace/internal/lsm"
	"github.com/millrace-streams/millrace/internal/state"
)

// A Database is an [Instance] of the lsm backend, and a [state.Disk].
type Database struct {
	lsm    *LSM
	db     *lsm.DB
	stores *state.Set // may be nil
	chain  chain
}

func (d *Database) group(key []byte) int {
	if d.stores == nil {
		return len(key)
	}
	return d.stores.Group(key)
}

func (d *Database) check(err error) error {
	if err == nil {
		return nil
	}
	return d.lsm.explain(err)
}

// Set implements [state.Backend].
func (d *Database) Set(key, value []byte) error { return d.check(d.db.Set(key, d.group(key), value)) }

// Delete implements [state.Backend].
func (d *Database) Delete(key []byte) error { return d.check(d.db.Delete(key, d.group(key))) }

// DeletePrefix implements [state.Backend].
func (d *Database) DeletePrefix(prefix []byte) error { return d.check(d.db.DeletePrefix(prefix)) }

// Get implements [state.Disk].
func (d *Database) Get(key []byte, found func(value []byte)) error {
	return d.check(d.db.Get(key, found))
}

// Scan implements [state.Disk].
func (d *Database) Scan(group, from, to []byte, reverse bool, yield func(key, value []byte) bool) error {
	if d.stores == nil {
		group = nil // Its rows were written without their groups.
	}
	return d.check(d.db.Scan(group, from, to, reverse, yield))
}

// Prefetch implements [state.Disk].
func (d *Database) Prefetch(groups iter.Seq[[]byte]) { d.db.Prefetch(groups) }

// Rows hands set the rows of the store with a prefix, or all the rows if that is nil.
func (d *Database) Rows(prefix []byte, set func(key, value []byte) error) error {
	var end []byte
	if prefix != nil {
		end = state.Successor(prefix)
	}
	var setErr error
	err := d.Scan(nil, prefix, end, false, func(key, value []byte) bool {
		setErr = set(key, value)
		return setErr == nil
	})
	return errors.Join(err, setErr)
}

// Close implements [Instance].
func (d *Database) Close() error {
	d.db.Close()
	d.lsm.mu.Lock()
	defer d.lsm.mu.Unlock()
	delete(d.lsm.live, d)
	return nil
}
