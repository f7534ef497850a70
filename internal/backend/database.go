package backend

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace-streams/millrace/internal/state"
)

const (
	maxBatchBytes = 256 << 10
	maxRowBytes   = 1 << 30 // Pebble panics on a batch of 2 or 4 GiB, by platform.
)

// A database is an Instance of the LSM backend.
type database struct {
	lsm     *LSM
	dir     string
	health  *health
	db      *pebble.DB
	flushed atomic.Bool // level 0 has grown since throttle last looked

	scheduler *scheduler

	batch *pebble.Batch // writes not yet applied
	dirty bool          // written to since the last snapshot

	key, end  keyBuffer
	keyFilter keyFilter

	// Iterators are costly to build, so they are kept until the next write.
	points, ranges *pebble.Iterator

	chain           chain
	pendingSnapshot *pendingSnapshot // the last snapshot, until it is known to be complete
	closed          bool

	measurable bool // db is open; the LSM's mutex guards it
}

var _ state.Disk = (*database)(nil)

// rowTag starts every key in Pebble, whose table writer panics on an empty
// one. It also gives every prefix an upper bound.
const rowTag = 1

// A keyBuffer builds Pebble's keys, each valid until the next.
type keyBuffer []byte

func (b *keyBuffer) of(key []byte) []byte {
	*b = append(append((*b)[:0], rowTag), key...)
	return *b
}

// after returns the least key above all that have the prefix.
func (b *keyBuffer) after(prefix []byte) []byte {
	end := b.of(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

func (d *database) Set(key, value []byte) error {
	if size := len(key) + len(value); size > maxRowBytes {
		return fmt.Errorf("a row of %d bytes is over the lsm backend's limit of %d; spread it over several keys", size, maxRowBytes)
	}
	d.keyFilter.add(key)
	return d.wrote(d.batch.Set(d.key.of(key), value, nil))
}

func (d *database) Delete(key []byte) error { return d.wrote(d.batch.Delete(d.key.of(key), nil)) }

func (d *database) DeletePrefix(prefix []byte) error {
	return d.wrote(d.batch.DeleteRange(d.key.of(prefix), d.end.after(prefix), nil))
}

func (d *database) wrote(err error) error {
	d.dirty = true
	// Pebble queues a batch of half a memtable as a memtable of its own.
	if err := d.health.check(err); err != nil || d.batch.Len() < min(maxBatchBytes, d.lsm.memTableBytes()/8) {
		return err
	}
	return d.makeVisible()
}

// makeVisible applies the pending writes, so that reads see them all.
func (d *database) makeVisible() error {
	if d.batch.Empty() {
		if d.pendingSnapshot != nil {
			<-d.pendingSnapshot.applied
		}
		return d.health.err()
	}
	d.awaitSnapshot()
	d.closeIterators()
	d.apply(d.batch)
	d.batch.Reset()
	return d.health.err()
}

func (d *database) apply(batch *pebble.Batch) {
	if d.throttle(); d.health.err() == nil {
		d.health.fail(d.db.Apply(batch, pebble.NoSync))
	}
}

// throttle waits for compactions that have fallen behind. Pebble's own stall
// would never end if they were failing.
func (d *database) throttle() {
	behind := func() bool { return d.health.err() == nil && d.db.Metrics().Levels[0].Sublevels >= maxSublevels }
	if !d.flushed.Swap(false) || !behind() {
		return
	}
	defer d.lsm.counters.stall(time.Now())
	for behind() {
		time.Sleep(5 * time.Millisecond)
	}
}

// Get seeks with an iterator because Pebble's Get ignores the bloom filters
// of the bottom level, where most rows are.
func (d *database) Get(key []byte, found func(value []byte)) error {
	if d.keyFilter.lacks(key) {
		return d.health.err()
	}
	it, err := d.iterator(&d.points)
	if err != nil {
		return err
	}
	// The prefix of a key is all of it, so only the key itself can match.
	if !it.SeekPrefixGE(d.key.of(key)) {
		if err := d.health.check(it.Error()); err != nil {
			return err
		}
		return d.missed()
	}
	value, err := it.ValueAndErr()
	if err = d.health.check(err); err == nil {
		found(value)
	}
	return err
}

// Scan takes a nil to as no upper bound.
func (d *database) Scan(from, to []byte, reverse bool, yield func(key, value []byte) bool) error {
	it, err := d.iterator(&d.ranges)
	if err != nil || to != nil && bytes.Compare(from, to) >= 0 {
		return err
	}
	if to == nil {
		it.SetBounds(d.key.of(from), nil)
	} else {
		it.SetBounds(d.key.of(from), d.end.of(to))
	}
	start, step := it.First, it.Next
	if reverse {
		start, step = it.Last, it.Prev
	}
	for ok := start(); ok; ok = step() {
		value, err := it.ValueAndErr()
		if err = d.health.check(err); err != nil || !yield(it.Key()[1:], value) {
			return err
		}
	}
	return d.health.check(it.Error())
}

// iterator returns *it, made anew if it would miss a write.
func (d *database) iterator(it **pebble.Iterator) (*pebble.Iterator, error) {
	err := d.makeVisible()
	if err == nil && *it == nil {
		*it, err = d.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
		err = d.health.check(err)
	}
	return *it, err
}

func (d *database) closeIterators() {
	for _, it := range [...]*pebble.Iterator{d.points, d.ranges} {
		if it != nil {
			d.health.fail(it.Close())
		}
	}
	d.points, d.ranges = nil, nil
}

func (d *database) Close() error {
	if d.closed {
		return nil
	}
	d.closed = true
	d.setMeasurable(false)
	defer d.lsm.release(d)
	d.keyFilter.drop()
	d.health.stop() // Pebble panics when it is used after Close.
	var err error
	if d.db != nil {
		d.awaitSnapshot()
		d.closeIterators()
		err = d.db.Close()
	}
	d.scheduler.Unregister() // In case Pebble failed to open.
	return errors.Join(err, d.lsm.fs.RemoveAll(d.dir))
}
