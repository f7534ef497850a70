package order

import (
	"slices"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A position places a record among the others. Among one key's it is the same in every
// replay, since arrival decides only where the order of arrival is.
type position struct {
	time, origin int64
	tiebreak
}

// A tiebreak is stored, as a part of a key.
type tiebreak struct {
	Offset  int64
	Hash    uint64 // of the value, or 0 without [Spec.HashTies]
	Arrival int64
}

func (p *position) before(q *position) bool {
	switch {
	case p.time != q.time:
		return p.time < q.time
	case p.origin != q.origin:
		return p.origin < q.origin
	case p.Offset != q.Offset:
		return p.Offset < q.Offset
	case p.Hash != q.Hash:
		return p.Hash < q.Hash
	}
	return p.Arrival < q.Arrival
}

// A run is records that arrived one after another.
type run struct {
	head position // of the next record; while the run is open, only its lowest time
	next int      // in order

	task.Buffer
	arrival int64    // of its first row
	hashes  []uint64 // empty without [Spec.HashTies]
	order   []int32  // its rows, once it is sealed

	pointedTo, charged int64 // bytes
}

func (r *run) record() (k, v types.Ptr, m *task.Meta) { return r.Record(r.order[r.next]) }

func (r *run) locate(i int32, p *position) {
	m := &r.Meta[i]
	if p.time, p.origin, p.Offset, p.Arrival = m.Time, int64(m.Origin), m.Offset, r.arrival+int64(i); len(r.hashes) > 0 {
		p.Hash = r.hashes[i]
	}
}

// sort orders the rows by time without comparing them, and then settles any ties that
// have not arrived in order. spare is scratch space, which it returns.
func (r *run) sort(spare []int32) []int32 {
	r.order = append(r.order[:0], task.Span(0, r.Len())...)
	meta := r.Meta
	lowest, highest, rising := meta[0].Time, meta[0].Time, true
	for i := range meta {
		time := meta[i].Time
		lowest, highest, rising = min(lowest, time), max(highest, time), rising && time >= highest
	}
	if !rising {
		spare = slices.Grow(spare[:0], len(meta))[:len(meta)]
		for shift := 0; uint64(highest-lowest)>>shift != 0; shift += 8 {
			var places [256]int32
			for i := range meta {
				places[byte((meta[i].Time-lowest)>>shift)]++
			}
			var total int32
			for digit, count := range places {
				places[digit], total = total, total+count
			}
			for _, i := range r.order {
				place := &places[byte((meta[i].Time-lowest)>>shift)]
				spare[*place] = i
				*place++
			}
			copy(r.order, spare)
		}
	}
	for start, end, settled := 0, 1, true; end <= len(meta); end++ {
		if end < len(meta) {
			if a, b := &meta[r.order[end-1]], &meta[r.order[end]]; a.Time == b.Time {
				settled = settled && a.Origin == b.Origin && a.Offset < b.Offset
				continue
			}
		}
		if !settled {
			slices.SortFunc(r.order[start:end], r.compare)
		}
		start, settled = end, true
	}
	return spare
}

func (r *run) compare(a, b int32) int {
	var p, q position
	r.locate(a, &p)
	switch r.locate(b, &q); {
	case p.before(&q):
		return -1
	case a == b:
		return 0
	}
	return 1
}

// weigh returns the bytes of the run, whose rows from one on are new.
func (r *run) weigh(from int) int64 {
	weightless := r.Key.Weightless() && r.Value.Weightless()
	for i := from; i < r.Len(); i++ {
		if !weightless {
			r.pointedTo += int64(r.Key.Weigh(r.Keys.At(int32(i))) + r.Value.Weigh(r.Values.At(int32(i))))
		}
		for _, h := range r.Meta[i].Headers.List() {
			r.pointedTo += int64(int(unsafe.Sizeof(h)) + len(h.Name) + len(h.Value))
		}
	}
	const index = 4 // of order
	row := r.Key.Size + r.Value.Size + unsafe.Sizeof(task.Meta{}) + index
	return int64(cap(r.Meta))*int64(row) + 8*int64(cap(r.hashes)) + r.pointedTo
}

// runs are the records in memory.
type runs struct {
	shape task.Shape
	set   *state.Set

	open *run   // gathers small batches; may be nil
	heap []*run // the sealed ones, by head
	free []*run

	spare []int32 // scratch
}

const (
	minRun = 128 // records that are worth a run of their own

	// A few emptied runs are kept for the next batches, if they are small.
	maxFree, maxFreeBytes = 8, 256 << 10
)

// opened returns the run to append so many records to. [runs.added] must follow.
func (rs *runs) opened(records int, arrival int64) *run {
	if records >= minRun {
		rs.seal() // The batch is most likely in order by itself.
	}
	if rs.open != nil {
		return rs.open
	}
	if last := len(rs.free) - 1; last >= 0 {
		rs.open, rs.free = rs.free[last], rs.free[:last]
	} else {
		rs.open = &run{Buffer: task.NewBuffer(rs.shape)}
	}
	rs.open.arrival, rs.open.head = arrival, position{time: state.End}
	return rs.open
}

// added reports whether the runs have outgrown their share of the budget.
func (rs *runs) added(records int) (full bool) {
	r := rs.open
	from := r.Len() - records
	bytes := r.weigh(from)
	full, r.charged = rs.set.Charge(bytes-r.charged), bytes
	if r.Len() >= minRun {
		rs.seal()
		return full
	}
	for i := from; i < r.Len(); i++ {
		r.head.time = min(r.head.time, r.Meta[i].Time)
	}
	return full
}

// seal sorts the open run, if there is one, and puts it in the heap.
func (rs *runs) seal() {
	r := rs.open
	if r == nil {
		return
	}
	rs.spare = r.sort(rs.spare)
	r.locate(r.order[0], &r.head)
	i := len(rs.heap)
	rs.open, rs.heap = nil, append(rs.heap, r)
	for ; i > 0 && r.head.before(&rs.heap[(i-1)/2].head); i = (i - 1) / 2 {
		rs.heap[i] = rs.heap[(i-1)/2]
	}
	rs.heap[i] = r
}

// sealBelow seals the open run if it has a time below limit.
func (rs *runs) sealBelow(limit int64) {
	if rs.open != nil && rs.open.head.time < limit {
		rs.seal()
	}
}

func (rs *runs) oldest() int64 {
	oldest := state.End
	if rs.open != nil {
		oldest = rs.open.head.time
	}
	if len(rs.heap) > 0 {
		oldest = min(oldest, rs.heap[0].head.time)
	}
	return oldest
}

// first returns the sealed run with the first record, or nil.
func (rs *runs) first() *run {
	if len(rs.heap) == 0 {
		return nil
	}
	return rs.heap[0]
}

// next drops the first record, and is then [runs.first].
func (rs *runs) next() *run {
	heap := rs.heap
	r := heap[0]
	if r.next++; r.next < len(r.order) {
		r.locate(r.order[r.next], &r.head)
	} else {
		rs.recycle(r)
		last := len(heap) - 1
		r, heap[last] = heap[last], nil
		if heap, rs.heap = heap[:last], heap[:last]; last == 0 {
			return nil
		}
	}
	i := 0
	for child := 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].head.before(&heap[child].head) {
			child++
		}
		if !heap[child].head.before(&r.head) {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = r
	return heap[0]
}

func (rs *runs) recycle(r *run) {
	rs.set.Charge(-r.charged)
	if len(rs.free) < maxFree && r.charged-r.pointedTo <= maxFreeBytes {
		r.Truncate(0)
		r.next, r.hashes, r.pointedTo, r.charged = 0, r.hashes[:0], 0, 0
		rs.free = append(rs.free, r)
	}
}
