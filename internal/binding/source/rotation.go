package source

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
)

// A rotation is the schedule of a task that may take its partitions in any order.
// A few at a time have a turn. If the task is aligned, the turns go to the lowest
// watermarks and only the very lowest is pushed, which keeps few windows open.
type rotation struct {
	pool       *pool
	watermarks watermarks
	aligned    bool
	timed      bool // every row has an event time

	waiting heap // by watermark if aligned, and then by how long they have waited
	turns   int64
	active  []*partition
}

// watermarks are those of a pool's partitions, between batches.
type watermarks interface {
	Watermark(i int) int64
	Lowest() int64
}

// turnBatches ends the turn of a partition that may never end, if others wait.
const turnBatches = 16

func newRotation(pl *pool, unread []*partition, w watermarks, aligned, timed bool) *rotation {
	s := &rotation{pool: pl, watermarks: w, aligned: aligned, timed: timed, waiting: make(heap, 0, len(unread))}
	for _, p := range unread {
		s.wait(p)
	}
	return s
}

func (s *rotation) key(p *partition) int64 {
	if !s.aligned {
		return 0
	}
	return s.watermarks.Watermark(p.index - s.pool.first)
}

func (s *rotation) slowest(p *partition) bool {
	return !s.aligned || s.key(p) <= s.watermarks.Lowest()
}

func (s *rotation) wait(p *partition) {
	s.turns++
	s.waiting.push(ranked{s.key(p), s.turns, p})
}

func (s *rotation) fill() {
	// The slowest always gets a turn, since the others wait for it.
	for len(s.waiting) > 0 && (len(s.active) < int(s.pool.limit.Load()) || !slices.ContainsFunc(s.active, s.slowest)) {
		p := s.waiting.pop()
		p.streak, s.active = 0, append(s.active, p)
		if s.timed && s.unplaced(p) {
			s.pool.request(p, 1)
		} else {
			s.pool.request(p, s.batchRows())
		}
	}
}

// unplaced reports whether p holds time back only because none of it has been
// read. One row tells where it belongs, and more could be far ahead of the rest.
func (s *rotation) unplaced(p *partition) bool {
	return s.key(p) == state.MinTime && p.size == 0
}

func (s *rotation) batchRows() int { return s.pool.room() / (2 * int(s.pool.limit.Load())) }

func (s *rotation) admits(p *partition) bool { return p.begun || p.streak > 0 || s.slowest(p) }

func (s *rotation) process(p *partition, until int64) int {
	if !p.begun {
		p.goesOn = p.more && s.slowest(p) && s.key(p) != state.MinTime && (s.pool.bounded || p.streak < turnBatches || len(s.waiting) == 0)
		if p.goesOn {
			s.pool.request(p, s.batchRows())
		}
	}
	pushed := p.push(until)
	if p.begun = p.status == ready; p.begun {
		return pushed
	}
	if p.goesOn {
		p.streak++
		return pushed
	}
	i := slices.Index(s.active, p)
	if s.active = slices.Delete(s.active, i, i+1); p.status == behind {
		s.wait(p)
	}
	return pushed
}
