package state

import (
	"fmt"
	"slices"
)

// A space is the rows of a backend that start with one prefix.
type space struct {
	*storage
	prefix []byte
}

// storage is what the spaces of one store share.
type storage struct {
	set       *Set
	useCounts *useCounts
	name      string
	series    int // the length of its prefix, if it is a Series
}

// keyOf returns the backend's key for s, which is valid until the next call.
func (sp *space) keyOf(order *Order, s SortKey) []byte {
	sp.set.key = order.append(append(sp.set.key[:0], sp.prefix...), s)
	return sp.set.key
}

func (sp *space) check(err error) {
	if err != nil {
		panic(Fault{fmt.Errorf("store %q: %w", sp.name, err)})
	}
}

// call makes a Fault of a codec's panic. Otherwise a processor that was using the
// store would put it down to its record, and go on without the rows being written.
func (sp *space) call(codec func()) {
	if err := Try(codec); err != nil {
		sp.check(traced(err))
	}
}

// put writes a row, whose value encode appends.
func (sp *space) put(order *Order, s SortKey, encode func([]byte) ([]byte, error)) {
	set := sp.set
	var err error
	if sp.call(func() { set.value, err = encode(set.value[:0]) }); err != nil {
		sp.check(fmt.Errorf("cannot encode the value of key %v: %w; mend the value or give the store another Codec", order.describe(s), err))
	}
	key := sp.keyOf(order, s)
	if set.journal != nil {
		if err := set.journal.Set(key, set.value); err != nil {
			sp.check(fmt.Errorf("key %v: %w", order.describe(s), err))
		}
	}
	sp.check(set.backend.Set(key, set.value))
	sp.wrote()
}

func (sp *space) delete(order *Order, s SortKey) {
	key := sp.keyOf(order, s)
	if sp.set.journal != nil {
		sp.check(sp.set.journal.Delete(key))
	}
	sp.check(sp.set.backend.Delete(key))
	sp.wrote()
}

func (sp *space) missed() {
	sp.set.coldRows++
	sp.useCounts.misses++
}

func (sp *space) wrote() {
	sp.set.writes++
	sp.useCounts.writes++
}

func (sp *space) decodeKey(order *Order, data []byte) (SortKey, []byte) {
	s, rest, err := order.decode(data)
	sp.checkSaved("key", err)
	return s, rest
}

func (sp *space) decodeValue(decode func() error) {
	var err error
	sp.call(func() { err = decode() })
	sp.checkSaved("value", err)
}

func (sp *space) checkSaved(part string, err error) {
	if err != nil {
		sp.check(fmt.Errorf("cannot decode a saved %s: %w; if the store's type has changed, change it back or start with new state", part, err))
	}
}

// scan reads a Range from the Disk. It passes visit each row's key and value,
// without the bytes of the key that follow those of the Order.
func (sp *space) scan(order *Order, r Range, visit func(s SortKey, value []byte) bool) {
	from, to := sp.prefix, Successor(sp.prefix)
	if r.Low.Set {
		if from = order.append(slices.Clip(sp.prefix), r.Low.SortKey); r.Low.Excluded {
			from = Successor(from)
		}
	}
	if r.High.Set {
		if to = order.append(slices.Clip(sp.prefix), r.High.SortKey); !r.High.Excluded {
			to = Successor(to)
		}
	}
	if slices.Compare(from, to) >= 0 {
		return
	}
	sp.missed()
	var group []byte
	if sp.series > 0 && len(sp.prefix) > sp.series {
		group = sp.prefix
	}
	sp.check(sp.set.disk.Scan(group, from, to, r.Reverse, func(key, value []byte) bool {
		s, _ := sp.decodeKey(order, key[len(sp.prefix):])
		return visit(s, value)
	}))
}

// prefetch says which keys of a Series are about to be read, by their prefixes, in order.
func (sp *space) prefetch(prefixes [][]byte) { sp.set.disk.Prefetch(slices.Values(prefixes)) }

// seekKey returns the first key on the Disk from b on.
func (sp *space) seekKey(order *Order, b Bound, reverse bool) (first SortKey, ok bool) {
	sp.scan(order, from(b, reverse), func(s SortKey, _ []byte) bool {
		first, ok = s, true
		return false
	})
	return first, ok
}

// Successor returns the least key above all that start with prefix. There is
// one, because a store's ID ends in a byte below 0x80.
func Successor(prefix []byte) []byte {
	n := len(prefix)
	for prefix[n-1] == 0xff {
		n--
	}
	next := slices.Clone(prefix[:n])
	next[n-1]++
	return next
}
