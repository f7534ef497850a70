package source

// A ranked partition sorts by its key, and on a tie by its order.
type ranked struct {
	key, order int64
	*partition
}

func (a *ranked) before(b *ranked) bool { return a.key < b.key || a.key == b.key && a.order < b.order }

// A heap keeps its least element first. It is not container/heap, whose calls
// through an interface would be made for each row of a merge.
type heap []ranked

func (h *heap) push(r ranked) {
	*h = append(*h, r)
	for s, i := *h, len(*h)-1; i > 0 && s[i].before(&s[(i-1)/2]); i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
}

func (h *heap) pop() *partition {
	s := *h
	least := s[0].partition
	s[0], *h = s[len(s)-1], s[:len(s)-1]
	h.sink(0)
	return least
}

// child returns the lesser child of element i, or 0 if it has none.
func (h heap) child(i int) int {
	switch c := 2*i + 1; {
	case c >= len(h):
		return 0
	case c+1 < len(h) && h[c+1].before(&h[c]):
		return c + 1
	default:
		return c
	}
}

// sink restores the order after the key of element i has changed, if that is the
// first or has risen.
func (h heap) sink(i int) {
	for c := h.child(i); c > 0 && h[c].before(&h[i]); i, c = c, h.child(c) {
		h[i], h[c] = h[c], h[i]
	}
}

// sort restores the order after any keys have changed.
func (h heap) sort() {
	for i := len(h)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
}
