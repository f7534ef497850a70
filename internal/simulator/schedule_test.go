package simulator

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/simulator/model"
	"github.com/millrace-streams/millrace/internal/task"
)

// A simulation is one run of a scenario. One goroutine takes each step of every
// task, in an order that the dice choose.
type simulation struct {
	dice
	topology *millrace.Topology
	inputs   map[string][]*model.Partition
	outputs  []expectation
	used     tally
	story    []string

	// The habits of this run. A checkpoint or a fault comes once in so many reads.
	batch, flushOdds, checkpointOdds, faultOdds int
	faults                                      int // still to come, at most

	// open keeps the input from ending, which would fire whatever is stuck, until
	// a checkpoint has shown what the watermarks alone let out.
	open bool

	partitions int
	backend    millrace.Backend
	job        *job.Job
	workers    []*worker
	taking     *cut
	steps      int
	moves      []move

	// What survives a crash.
	log, savedIn    *checkpoint.Log // savedIn has saved if that is a savepoint
	saved           *checkpoint.Manifest
	savedWatermarks [][][]task.OpView
	committed       []written
	finished        bool
}

// A move is a step that could be taken next, and how likely it is.
type move struct {
	weight int
	take   func()
}

// A failure unwinds a run.
type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// simulate does the run of a seed, and returns an account of it.
func simulate(seed uint64, used tally, extensions ...func(*scenario)) (story []string, err error) {
	sc, d := newScenario(newDice(seed, 1), used), newDice(seed, 2)
	for _, extend := range extensions {
		extend(sc)
	}
	s := &simulation{
		dice: d, topology: sc.topology, inputs: sc.inputs, outputs: sc.outputs, used: used, story: sc.story,
		batch: max(oneOf(d, 1, 3, 10, 100), int(sc.records)/oneOf(d, 1, 100, 100, 100)), flushOdds: oneOf(d, 1, 2, 8), faults: d.IntN(7),
		open: d.oneIn(2),
		log:  checkpoint.Open(checkpoint.InMemory()), saved: new(checkpoint.Manifest),
	}
	reads := 4 + 3*int(sc.records)/s.batch
	s.checkpointOdds, s.faultOdds = 1+reads/oneOf(d, 2, 6, 20), 1+reads/oneOf(d, 1, 4)
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
		story, err = s.story, errors.Join(err, s.stop())
	}()
	s.chooseLayout()
	s.start()
	for !s.finished {
		s.step()
	}
	return nil, compare(sc.outputs, s.committed)
}

// pace is the weight of a partition or a queue. They differ enough for one to
// fall far behind the rest.
func (s *simulation) pace() int { return oneOf(s.dice, 1, 8, 8, 60) }

func (s *simulation) step() {
	s.steps++
	s.listMoves()
	if len(s.moves) == 0 {
		if s.taking != nil {
			must(errors.New("a checkpoint can never complete"))
		}
		s.beginCheckpoint()
		s.taking.atRest = true
		return
	}
	total := 0
	for _, m := range s.moves {
		total += m.weight
	}
	roll := s.IntN(total)
	for _, m := range s.moves {
		if roll -= m.weight; roll < 0 {
			m.take()
			return
		}
	}
}

func (s *simulation) listMoves() {
	s.moves = s.moves[:0]
	allow := func(weight int, take func()) { s.moves = append(s.moves, move{weight, take}) }
	if s.taking != nil && s.taking.missing == 0 {
		allow(30, s.completeCheckpoint)
	}
	for _, w := range s.workers {
		if w.asked {
			allow(30, w.passBarrier)
		}
		if w.unflushed {
			allow(4, w.flush)
		}
		for _, f := range w.feeds {
			if !f.ended && (!s.open || f.next < len(f.records)) {
				allow(f.pace, func() { s.read(w, f) })
			}
		}
		for _, q := range w.in {
			if len(q.batches) > 0 && !q.blocked {
				allow(4*q.pace, func() {
					w.receive(q)
					s.mayFlush(w)
				})
			}
		}
	}
}

func (s *simulation) read(w *worker, f *feed) {
	w.read(f, 1+s.IntN(s.batch))
	s.mayFlush(w)
	switch {
	case s.taking == nil && s.oneIn(s.checkpointOdds):
		s.beginCheckpoint()
	case s.faults > 0 && s.oneIn(s.faultOdds) && (s.savedWatermarks != nil || s.oneIn(8)):
		// A fault before the first checkpoint only starts the run again, so few are spent on that.
		s.fail()
	}
}

func (s *simulation) mayFlush(w *worker) {
	if s.oneIn(s.flushOdds) {
		w.flush()
	}
}
