package backend

import (
	"hash/maphash"
	"math/bits"
)

// A keyFilter is one Bloom filter of all of a database's keys. Pebble has one for
// each table, so it takes a dozen lookups to find that a key is new.
//
// It is built only once such lookups have shown it to be worth its memory, and then
// a few rows at each lookup, so that no task waits long. Deleted keys stay in it, so
// when it is full it is thrown away, and later built again.
type keyFilter struct {
	words   []uint64 // nil while there is none
	room    int      // for keys
	release func()   // gives its memory back to the block cache

	complete bool
	next     []byte // the first key that it has yet to reach

	absent    int // lookups that found nothing, since it last went on
	maxAbsent int // the most of those before one is begun
}

const (
	keyFilterShare     = 8 // of a database's memory
	filterKeysInWord   = 12
	missesBeforeFilter = 4096

	// A lookup costs about as much as reading so many rows in order.
	rowsForLookup = 32
	lookupsInStep = 128
)

var keyFilterSeed = maphash.MakeSeed()

func (c *keyFilter) place(key []byte) (word *uint64, mask uint64) {
	h := maphash.Bytes(keyFilterSeed, key)
	i, _ := bits.Mul64(h, uint64(len(c.words)))
	return &c.words[i], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

// lacks reports whether the database surely has no such key.
func (c *keyFilter) lacks(key []byte) bool {
	if !c.complete {
		return false
	}
	word, mask := c.place(key)
	return *word&mask != mask
}

func (c *keyFilter) add(key []byte) {
	if c.words == nil {
		return
	}
	if word, mask := c.place(key); *word&mask != mask {
		*word |= mask
		if c.room--; c.room < 0 {
			c.drop()
		}
	}
}

// drop also doubles the wait for the next, in case the live keys are too many.
func (c *keyFilter) drop() {
	if c.words != nil {
		c.release()
		*c = keyFilter{maxAbsent: 2 * c.maxAbsent}
	}
}

// missed follows a lookup that Pebble found nothing for.
func (d *database) missed() error {
	c := &d.keyFilter
	if c.absent++; c.complete || c.absent < lookupsInStep || c.words == nil && c.absent < c.maxAbsent {
		return nil
	}
	if c.absent = 0; c.words == nil {
		size := int(d.lsm.cfg.MemoryBytes) / keyFilterShare / d.lsm.cfg.Instances
		c.words, c.room, c.release = make([]uint64, size/8), size/8*filterKeysInWord, d.lsm.cache.Reserve(size)
	}
	rows, reachedEnd := rowsForLookup*lookupsInStep, true
	err := d.Scan(c.next, nil, false, func(key, _ []byte) bool {
		if rows--; rows < 0 {
			c.next, reachedEnd = append([]byte(nil), key...), false
			return false
		}
		c.add(key)
		return c.words != nil
	})
	c.complete = err == nil && reachedEnd && c.words != nil
	return err
}
