package state

import "iter"

// chunkSize bounds what an insert into a list has to move.
const chunkSize = 128

// keptChunk is the largest chunk that an emptied list keeps for its next entry.
const keptChunk = 4

// A list is a sorted slice cut into chunks. Most lists are the few versions of
// one key, or a queue that changes at its ends, so it is built to be tiny when
// empty and quickest at the ends. The caller supplies the order for that reason.
type list[S comparable, R any] struct {
	chunks [][]entry[S, R] // none is empty
}

// search returns the place of the first key that is not below s, and whether
// that key is s. Past the end, c is len(l.chunks).
func (l *list[S, R]) search(compare func(a, b S) int, s S) (c, i int, found bool) {
	n := len(l.chunks)
	if n == 0 {
		return 0, 0, false
	}
	last := l.chunks[n-1]
	switch order := compare(last[len(last)-1].key, s); {
	case order < 0:
		return n, 0, false
	case order == 0:
		return n - 1, len(last) - 1, true
	case l.chunks[0][0].key == s:
		return 0, 0, true
	}
	for hi := n - 1; c < hi; {
		mid := int(uint(c+hi) >> 1)
		if chunk := l.chunks[mid]; compare(chunk[len(chunk)-1].key, s) < 0 {
			c = mid + 1
		} else {
			hi = mid
		}
	}
	chunk := l.chunks[c]
	for hi := len(chunk) - 1; i < hi; {
		if mid := int(uint(i+hi) >> 1); compare(chunk[mid].key, s) < 0 {
			i = mid + 1
		} else {
			hi = mid
		}
	}
	return c, i, chunk[i].key == s
}

// put returns the entry for s, valid until the list next changes, and whether
// it had to be added.
func (l *list[S, R]) put(compare func(a, b S) int, s S) (*entry[S, R], bool) {
	c, i, found := l.search(compare, s)
	if found {
		return &l.chunks[c][i], false
	}
	switch {
	case c < len(l.chunks):
	case c > 0 && len(l.chunks[c-1]) < chunkSize:
		c, i = c-1, len(l.chunks[c-1])
	case c > 0:
		l.chunks = append(l.chunks, make([]entry[S, R], 0, chunkSize))
	case cap(l.chunks) > 0:
		l.chunks = l.chunks[:1] // nil, or what delete has left
	default:
		l.chunks = append(l.chunks, nil)
	}
	if chunk := l.chunks[c]; len(chunk) == chunkSize {
		const half = chunkSize / 2
		l.chunks = insert(l.chunks, c+1, append(make([]entry[S, R], 0, chunkSize), chunk[half:]...))
		clear(chunk[half:])
		l.chunks[c] = chunk[:half]
		if i > half {
			c, i = c+1, i-half
		}
	}
	l.chunks[c] = insert(l.chunks[c], i, entry[S, R]{key: s})
	return &l.chunks[c][i], true
}

// delete removes the entry for s and returns its row.
func (l *list[S, R]) delete(compare func(a, b S) int, s S) (row R, found bool) {
	c, i, found := l.search(compare, s)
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

// insert is slices.Insert for one element, at a tenth of the code, which is
// compiled for every type of row.
func insert[T any](s []T, i int, v T) []T {
	s = append(s, v)
	copy(s[i+1:], s[i:])
	s[i] = v
	return s
}

// seek returns the first entry from b on, or nil.
func (l *list[S, R]) seek(compare func(a, b S) int, b Bound[S], reverse bool) *entry[S, R] {
	var c, i int
	var found bool
	if b.Set {
		c, i, found = l.search(compare, b.Key)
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
func (l *list[S, R]) all() iter.Seq[*entry[S, R]] {
	return func(yield func(*entry[S, R]) bool) {
		for _, chunk := range l.chunks {
			for i := range chunk {
				if !yield(&chunk[i]) {
					return
				}
			}
		}
	}
}
