package state

import "iter"

// chunkSize bounds what an insert into a list has to move.
const chunkSize = 128

// keptChunk is the largest chunk that an emptied list keeps for its next entry.
const keptChunk = 4

// A list is a sorted slice cut into chunks. Most lists are the few versions of
// one key, or a queue that changes at its ends, so it is built to be tiny when
// empty and quickest at the ends. The caller supplies the order for that reason.
type list[R any] struct {
	chunks [][]entry[R] // none is empty
}

type entry[R any] struct {
	key SortKey
	row R
}

// search returns the place of the first key that is not below s, and whether
// that key is s. Past the end, c is len(l.chunks).
func (l *list[R]) search(order *Order, s SortKey) (c, i int, found bool) {
	n := len(l.chunks)
	if n == 0 {
		return 0, 0, false
	}
	last := l.chunks[n-1]
	switch toLast := order.compare(&last[len(last)-1].key, &s); {
	case toLast < 0:
		return n, 0, false
	case toLast == 0:
		return n - 1, len(last) - 1, true
	case order.compare(&l.chunks[0][0].key, &s) == 0:
		return 0, 0, true
	}
	for hi := n - 1; c < hi; {
		mid := int(uint(c+hi) >> 1)
		if chunk := l.chunks[mid]; order.compare(&chunk[len(chunk)-1].key, &s) < 0 {
			c = mid + 1
		} else {
			hi = mid
		}
	}
	chunk := l.chunks[c]
	for hi := len(chunk) - 1; i < hi; {
		if mid := int(uint(i+hi) >> 1); order.compare(&chunk[mid].key, &s) < 0 {
			i = mid + 1
		} else {
			hi = mid
		}
	}
	return c, i, order.compare(&chunk[i].key, &s) == 0
}

// put returns the entry for s, valid until the list next changes, and whether
// it had to be added.
func (l *list[R]) put(order *Order, s SortKey) (*entry[R], bool) {
	c, i, found := l.search(order, s)
	if found {
		return &l.chunks[c][i], false
	}
	switch {
	case c < len(l.chunks):
	case c > 0 && len(l.chunks[c-1]) < chunkSize:
		c, i = c-1, len(l.chunks[c-1])
	case c > 0:
		l.chunks = append(l.chunks, make([]entry[R], 0, chunkSize))
	case cap(l.chunks) > 0:
		l.chunks = l.chunks[:1] // nil, or what delete has left
	default:
		l.chunks = append(l.chunks, nil)
	}
	if chunk := l.chunks[c]; len(chunk) == chunkSize {
		const half = chunkSize / 2
		l.chunks = insert(l.chunks, c+1, append(make([]entry[R], 0, chunkSize), chunk[half:]...))
		clear(chunk[half:])
		l.chunks[c] = chunk[:half]
		if i > half {
			c, i = c+1, i-half
		}
	}
	if order.Key != nil {
		s.Key = order.Key.Box(s.Key)
	}
	l.chunks[c] = insert(l.chunks[c], i, entry[R]{key: s})
	return &l.chunks[c][i], true
}

// delete removes the entry for s and returns its row.
func (l *list[R]) delete(order *Order, s SortKey) (row R, found bool) {
	c, i, found := l.search(order, s)
	if !found {
		return row, false
	}
	row = l.chunks[c][i].row
	switch l.chunks[c] = cut(l.chunks[c], i); {
	case len(l.chunks[c]) > 0:
	case len(l.chunks) == 1 && cap(l.chunks[0]) <= keptChunk:
		l.chunks = l.chunks[:0]
	default:
		l.chunks = cut(l.chunks, c)
	}
	return row, true
}

// cut removes s[i], and moves nothing when it is the head of a long queue.
func cut[T any](s []T, i int) []T {
	if i == 0 && len(s) > 8 {
		clear(s[:1])
		return s[1:]
	}
	last := i + copy(s[i:], s[i+1:])
	clear(s[last:])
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
	var c, i int
	var found bool
	if b.Set {
		c, i, found = l.search(order, b.SortKey)
	} else if reverse {
		c = len(l.chunks)
	}
	switch {
	case found && !b.Excluded:
	case reverse && i > 0:
		i--
	case reverse && c > 0:
		c, i = c-1, len(l.chunks[c-1])-1
	case reverse:
		return nil
	case found && i+1 < len(l.chunks[c]):
		i++
	case found:
		c, i = c+1, 0
	}
	if c == len(l.chunks) {
		return nil
	}
	return &l.chunks[c][i]
}

// all visits the entries in order. The list must not change meanwhile.
func (l *list[R]) all() iter.Seq[*entry[R]] {
	return func(yield func(*entry[R]) bool) {
		for _, chunk := range l.chunks {
			for i := range chunk {
				if !yield(&chunk[i]) {
					return
				}
			}
		}
	}
}
