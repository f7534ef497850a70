package state

import (
	"iter"
	"slices"
)

// chunkSize bounds what an insert into a list has to move.
const chunkSize = 128

// keptChunk is the largest chunk that an emptied list keeps for its next entry.
const keptChunk = 4

// A list is a sorted slice cut into chunks. Most lists are the few versions of
// one key, or a queue that changes at its ends, so it is built to be tiny when
// empty and quickest at the ends. The caller supplies the order for that reason.
type list[R any] struct {
	chunks []chunk[R] // none is empty
	room   int        // the sum of theirs
}

type chunk[R any] struct {
	entries []entry[R]
	room    int32 // the entries that were allocated
	edited  bool  // since [list.edited] last came by
}

func (c *chunk[R]) last() *entry[R] { return &c.entries[len(c.entries)-1] }

type entry[R any] struct {
	key SortKey
	row R
}

// end returns the first or the last entry, or nil.
func (l *list[R]) end(last bool) *entry[R] {
	switch {
	case len(l.chunks) == 0:
		return nil
	case last:
		return l.chunks[len(l.chunks)-1].last()
	}
	return &l.chunks[0].entries[0]
}

// search returns the place of the first key that is not below s, and whether
// that key is s. Past the end, c is len(l.chunks).
func (l *list[R]) search(order *Order, s SortKey) (c, i int, found bool) {
	n := len(l.chunks)
	if n == 0 {
		return 0, 0, false
	}
	last := &l.chunks[n-1]
	switch toLast := order.compare(&last.last().key, &s); {
	case toLast < 0:
		return n, 0, false
	case toLast == 0:
		return n - 1, len(last.entries) - 1, true
	}
	if toFirst := order.compare(&l.chunks[0].entries[0].key, &s); toFirst >= 0 {
		return 0, 0, toFirst == 0
	}
	for hi := n - 1; c < hi; {
		if mid := int(uint(c+hi) >> 1); order.compare(&l.chunks[mid].last().key, &s) < 0 {
			c = mid + 1
		} else {
			hi = mid
		}
	}
	entries := l.chunks[c].entries
	for hi := len(entries) - 1; i < hi; {
		if mid := int(uint(i+hi) >> 1); order.compare(&entries[mid].key, &s) < 0 {
			i = mid + 1
		} else {
			hi = mid
		}
	}
	return c, i, order.compare(&entries[i].key, &s) == 0
}

// put returns the entry for s to be edited, until the list next changes, and whether
// it had to be added.
func (l *list[R]) put(order *Order, s SortKey) (*entry[R], bool) {
	c, i, found := l.search(order, s)
	if found {
		l.chunks[c].edited = true
		return &l.chunks[c].entries[i], false
	}
	switch {
	case c < len(l.chunks):
	case c > 0 && len(l.chunks[c-1].entries) < chunkSize:
		c, i = c-1, len(l.chunks[c-1].entries)
	case c > 0:
		l.addChunk(c, chunkSize)
	default:
		l.addChunk(0, 1)
	}
	if len(l.chunks[c].entries) == chunkSize {
		const half = chunkSize / 2
		upper, lower := l.addChunk(c+1, chunkSize), l.chunks[c].entries
		upper.entries, upper.edited = append(upper.entries, lower[half:]...), true
		clear(lower[half:])
		if l.chunks[c].entries = lower[:half]; i > half {
			c, i = c+1, i-half
		}
	}
	if order.Key != nil {
		s.Key = order.Key.Box(s.Key)
	}
	to := &l.chunks[c]
	if n := len(to.entries); n == cap(to.entries) {
		l.resize(to, min(2*n, chunkSize))
	}
	n := len(to.entries)
	to.entries, to.edited = to.entries[:n+1], true // What is beyond the length is zero.
	e := &to.entries[i]
	if i < n {
		copy(to.entries[i+1:], to.entries[i:])
		*e = entry[R]{}
	}
	e.key = s
	return e, true
}

// addChunk inserts an empty chunk at c, with room for at least so many entries.
func (l *list[R]) addChunk(c, room int) *chunk[R] {
	if len(l.chunks) == 0 && cap(l.chunks) > 0 {
		l.chunks = l.chunks[:1] // zero, or what deleteAt has kept
	} else {
		l.chunks = insert(l.chunks, c, chunk[R]{})
	}
	added := &l.chunks[c]
	if cap(added.entries) < room {
		l.resize(added, room)
	}
	return added
}

func (l *list[R]) resize(c *chunk[R], room int) {
	l.room += room - int(c.room)
	c.entries, c.room = append(make([]entry[R], 0, room), c.entries...), int32(room)
}

// extend adds up to a chunk of entries that lie beyond one end, and are given nearest first.
func (l *list[R]) extend(entries []entry[R], atFront bool) {
	c := len(l.chunks)
	if atFront {
		c = 0
		slices.Reverse(entries)
	}
	if len(entries) > 0 {
		added := l.addChunk(c, len(entries))
		added.entries = append(added.entries, entries...)
	}
}

// delete removes the entry for s and returns its row.
func (l *list[R]) delete(order *Order, s SortKey) (row R, found bool) {
	c, i, found := l.search(order, s)
	if found {
		row = l.at(c, i).row
		l.deleteAt(c, i)
	}
	return row, found
}

func (l *list[R]) at(c, i int) *entry[R] { return &l.chunks[c].entries[i] }

func (l *list[R]) deleteAt(c, i int) {
	from := &l.chunks[c]
	switch from.entries = cut(from.entries, i); {
	case len(from.entries) > 0:
	case len(l.chunks) == 1 && from.room <= keptChunk:
		l.chunks = l.chunks[:0]
	default:
		l.room -= int(from.room)
		l.chunks = cut(l.chunks, c)
	}
}

// cut removes s[i], and moves nothing when it is the head of a long queue.
func cut[T any](s []T, i int) []T {
	var zero T
	if i == 0 && len(s) > 8 {
		s[0] = zero
		return s[1:]
	}
	last := i + copy(s[i:], s[i+1:])
	s[last] = zero
	return s[:last]
}

// insert is slices.Insert for one element, at a tenth of the code.
func insert[T any](s []T, i int, v T) []T {
	s = append(s, v)
	copy(s[i+1:], s[i:])
	s[i] = v
	return s
}

// seek returns the first entry from b on, or nil.
func (l *list[R]) seek(order *Order, b Bound, reverse bool) *entry[R] {
	if !b.Set {
		return l.end(reverse)
	}
	c, i, found := l.search(order, b.SortKey)
	switch {
	case found && !b.Excluded:
	case reverse && i > 0:
		i--
	case reverse && c > 0:
		return l.chunks[c-1].last()
	case reverse:
		return nil
	case found && i+1 < len(l.chunks[c].entries):
		i++
	case found:
		c, i = c+1, 0
	}
	if c == len(l.chunks) {
		return nil
	}
	return &l.chunks[c].entries[i]
}

// all visits the entries in order. The list must not change meanwhile.
func (l *list[R]) all() iter.Seq[*entry[R]] {
	return func(yield func(*entry[R]) bool) {
		for _, c := range l.chunks {
			for i := range c.entries {
				if !yield(&c.entries[i]) {
					return
				}
			}
		}
	}
}

// edited visits the chunks that have been edited since its last call.
func (l *list[R]) edited(visit func([]entry[R])) {
	for c := range l.chunks {
		if c := &l.chunks[c]; c.edited {
			visit(c.entries)
			c.edited = false
		}
	}
}
