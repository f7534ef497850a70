package queryhost

// offsets are those of some consecutive origins. They keep a log of their recent
// changes, so that a shuffled batch need carry only what its queue has not had yet.
type offsets struct {
	first  int
	values []int64

	log     []int32 // indexes of values
	dropped int     // the changes before the log
}

// A Change is the new offset of an origin.
type Change struct {
	origin int
	offset int64
}

func (o *offsets) raise(c Change) {
	i := c.origin - o.first
	if c.offset <= o.values[i] {
		return
	}
	o.values[i] = c.offset
	if half := max(len(o.values)/8, 64); len(o.log) >= 2*half {
		o.log, o.dropped = o.log[:copy(o.log, o.log[half:])], o.dropped+half
	}
	o.log = append(o.log, int32(i))
}

// since appends the changes after the first so many, and returns how many there
// have been in all.
func (o *offsets) since(dst []Change, seen int) ([]Change, int) {
	total := o.dropped + len(o.log)
	if seen < o.dropped || total-seen > len(o.values) {
		for i, offset := range o.values {
			if offset > 0 {
				dst = append(dst, Change{o.first + i, offset})
			}
		}
		return dst, total
	}
	for _, i := range o.log[seen-o.dropped:] {
		dst = append(dst, Change{o.first + int(i), o.values[i]})
	}
	return dst, total
}
