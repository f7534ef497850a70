package lsm

// pin keeps in memory as many of the runs' index pages and filters as there is room for.
// Newer runs come first: they are smaller, and every lookup passes them. Without its
// index page a lookup takes one more read, and without its filter a run is always read.
func (d *DB) pin() {
	d.pinning.Lock()
	defer d.pinning.Unlock()
	d.mu.Lock()
	runs, memtables := acquire(d.runs), 0
	if d.spare != nil {
		memtables = 2 * (cap(d.spare.arena) + len(d.spare.filter) + len(d.spare.free)*chunkBytes)
	}
	d.mu.Unlock()
	defer release(runs)

	var used, indexes, filters int
	for _, r := range runs {
		used, indexes, filters = used+r.residentBytes, indexes+r.indexBytes, filters+r.filterBytes
	}
	room := max(d.cfg.MemoryBytes-max(memtables, 2*d.memtableBytes)-used, 0)
	forIndexes := d.pinPages(runs, max(room/2, room-filters), func(p *partition) *page { return &p.index })
	forFilters := d.pinPages(runs, room-forIndexes, func(p *partition) *page { return &p.filter })

	total := int64(memtables + used + forIndexes + forFilters)
	d.cfg.Counters.MemoryBytes.Add(total - d.counted.Swap(total))
}

// pinPages pins one kind of page until the room is spent, and lets go of the rest.
func (d *DB) pinPages(runs []*run, room int, of func(*partition) *page) (used int) {
	wanted := 0
	for _, r := range runs {
		for i := range r.partitions {
			p := of(&r.partitions[i])
			wanted += p.size
			fits := wanted <= room && d.err() == nil
			if fits {
				used = wanted
			}
			if fits == (p.pinned != nil) {
				continue
			}
			var data []byte
			if fits {
				var err error
				data, err = r.readPage(p.extent)
				d.fail(err)
			}
			d.mu.Lock()
			p.pinned = data
			d.mu.Unlock()
		}
	}
	return used
}
