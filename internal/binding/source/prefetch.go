package source

// prefetch is the schedule of a task that merges its partitions in time order, and
// so needs the next row of every one. Each gets an even share of the memory, and
// those that are being read get what the others leave.
type prefetch struct {
	pool     *pool
	unopened []*partition
}

func (s *prefetch) fill() {
	pl := s.pool
	for len(s.unopened) > 0 && pl.loading < int(pl.limit.Load()) {
		p := s.unopened[0]
		s.unopened = s.unopened[1:]
		// If even a row of each is too much, it is read again when its time comes.
		p.headOnly = pl.bounded && p.saved.Skip == 0 && pl.held > pl.room()/4*3
		pl.request(p, pl.room()/(2*pl.left))
	}
}

func (*prefetch) admits(*partition) bool { return true }

func (s *prefetch) process(p *partition, until int64) int {
	pl, pushed := s.pool, p.push(until)
	if p.want == 0 && (p.status == behind || p.status == ready && p.more && 2*p.next >= p.size) {
		room := pl.room()
		pl.request(p, max(room/pl.left, (room-pl.held)/16))
	}
	return pushed
}
