package kafka

import (
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
)

// A cut brings the whole application to a standstill with nothing in flight, for
// a savepoint. The end of a bounded application is reached in the same way.
//
// It needs no coordinator. Sources freeze at once. Any other task waits until the
// ledger shows all those upstream frozen, reads its repartition topics to their
// ends, and so arrives. When all of its stage have, it goes on to the furthest of
// their clocks, and freezes too. A cut lapses with its generation of the group.
type cut struct {
	ID         int64  `json:"id"`
	Generation int32  `json:"generation"`
	Location   string `json:"location,omitempty"`

	// Hold keeps the tasks frozen once they have saved their part.
	Hold bool `json:"hold,omitempty"`

	// Outcome is empty while the cut lasts.
	Outcome string `json:"outcome,omitempty"`
}

const (
	cutKey = "cut"

	outcomeResume = "resume"
	outcomeStop   = "stop"
)

// cutting is the session's knowledge of cuts and of the end.
type cutting struct {
	active            cut // zero if there is none
	stopped, finished bool
	checked           [2]int64 // the version of the ledger and the generation
}

// cutState is a task's part in a cut.
type cutState struct {
	next  cut // set by the loop
	id    int64
	saved bool
}

// A phase is how far a part has come in a cut. The numbers are in the ledger.
type phase int64

const (
	running phase = iota
	arrived
	frozen
)

// stopping is a part's way to a cut, or to the end.
type stopping struct {
	phase phase
	done  bool
	mark  []int64         // the cut, the phase, and the clock vector that it arrived with
	ends  map[place]int64 // of its inputs, once all that is upstream has stopped
}

func cutName(stage *graph.Stage, partition int) string {
	return indexed("cut", strconv.Itoa(stage.ID), partition)
}

// stoppedAt returns the id of the last cut, if that stopped the application.
func (s *session) stoppedAt() int64 {
	if c, _ := document[cut](s.ledger, cutKey); c.Outcome == outcomeStop {
		return c.ID
	}
	return 0
}

// holds reports whether a cut that is to stop the application may have had the tasks
// of an assignment, in this instance's last session. They must not go on before
// the next generation, or they could commit beyond the savepoint.
func (s *session) holds(as *assignment) bool {
	c, _ := document[cut](s.ledger, cutKey)
	return as.inherited && c.Hold && c.Generation == as.generation && c.Outcome != outcomeResume
}

// followCut tells the tasks of a cut that has begun or ended, and notices the end.
func (s *session) followCut() error {
	as := s.applied
	if as == nil || s.checked == [2]int64{s.ledger.version.Load(), int64(as.generation)} {
		return nil
	}
	if s.active.Hold && s.active.Generation != as.generation {
		// An order to stop was committed in the cut's generation or not at all.
		if err := s.ledger.catchUp(s.ctx, s.cluster, logEnd); err != nil {
			return err
		}
	}
	s.checked = [2]int64{s.ledger.version.Load(), int64(as.generation)}
	c, err := document[cut](s.ledger, cutKey)
	if s.stopped = c.Outcome == outcomeStop && c.ID != s.obeyed; s.stopped {
		return nil
	}
	if c.Outcome != "" || c.Generation != as.generation || as.inherited {
		*c = cut{}
	}
	for _, r := range s.working {
		r.more, r.cut.next = r.more || c.ID != 0 || r.cut.id != 0, *c
	}
	s.active = *c
	if s.cfg.Bounded && !s.finished && s.everyTask(s.Stages, s.isDone) {
		s.finished = true
		s.update(func() { s.tally.Finished = true })
	}
	return err
}

// everyTask leaves out global tables, whose copies stop with the tasks that join them.
func (s *session) everyTask(stages []*graph.Stage, test func(stage *graph.Stage, partition int) bool) bool {
	for _, stage := range stages {
		for p := range s.tasks[stage.ID] {
			if !stage.Global() && !test(stage, p) {
				return false
			}
		}
	}
	return true
}

// hasReached returns the test for a task that has committed a phase of a cut.
func (s *session) hasReached(id int64, least phase) func(*graph.Stage, int) bool {
	return func(stage *graph.Stage, partition int) bool {
		mark := s.ledger.get(cutName(stage, partition))
		return len(mark) >= 2 && mark[0] == id && phase(mark[1]) >= least
	}
}

func (p *part) resumeStopping() {
	r := p.r
	if p.stage.Global() {
		return
	}
	r.keep(cutName(p.stage, r.partition), func(dst []int64) []int64 { return append(dst, p.mark...) })
	if r.s.cfg.Bounded {
		p.resumeEnding()
	}
}

// followCut enters or leaves a cut, and saves the task's part once all are frozen.
func (r *replica) followCut() error {
	c := &r.cut
	if c.id != c.next.ID {
		c.id, c.saved = c.next.ID, false
		r.thaw()
	}
	if c.id == 0 || c.saved || r.ran || !r.s.everyTask(r.s.Stages, r.s.hasReached(c.id, frozen)) {
		return nil
	}
	c.saved = true
	if err := r.savePart(c.next); err != nil {
		return err
	}
	if !c.next.Hold {
		r.thaw()
	}
	return nil
}

func (r *replica) thaw() {
	for _, p := range r.parts {
		if p.ends = nil; !p.done {
			p.phase, p.due = running, true
		}
	}
}

// approach takes the part as far as it can go towards a cut, or the end.
func (p *part) approach() error {
	switch c := p.r.cut; {
	case p.phase == running && p.Unfinished():
	case c.id != 0 && !c.saved:
		return p.approachCut(c.id)
	case p.r.s.cfg.Bounded && p.phase == running:
		return p.approachEnd()
	}
	return nil
}

func (p *part) approachCut(id int64) error {
	r, s := p.r, p.r.s
	if p.done && (len(p.mark) == 0 || p.mark[0] != id) {
		p.mark, r.stirred = []int64{id, int64(frozen)}, true
	}
	if p.stage.Global() && !r.global.loaded() {
		return nil // The join could not empty its shuffle.
	}
	if p.phase == running {
		if ready, err := p.emptied(s.hasReached(id, frozen)); !ready {
			return err
		}
		if err := p.drain(); err != nil || p.Unfinished() {
			return err
		}
		if p.phase = arrived; len(p.stage.Inputs) > 0 {
			p.phase = frozen
		}
		p.mark, r.stirred = append([]int64{id, int64(p.phase)}, p.ClockVector()...), true
	}
	if p.phase != arrived || !s.everyTask([]*graph.Stage{p.stage}, s.hasReached(id, arrived)) {
		return nil
	}
	highest := task.ClockVector(slices.Clone(p.mark[2:]))
	for partition := range s.tasks[p.stage.ID] {
		// A task that has finished has no clock vector, and one that has just restarted no mark.
		if mark := s.ledger.get(cutName(p.stage, partition)); len(mark) == len(p.mark) && mark[0] == id {
			highest = highest.Highest(mark[2:])
		}
	}
	if err := p.run(func() { p.AdvanceClocks(highest) }); err != nil {
		return err
	}
	if !p.Unfinished() {
		p.phase, p.mark[1], r.stirred = frozen, int64(frozen), true
	}
	return p.Flush()
}

// emptied reports whether all that is upstream has stopped, and the part has had
// all that it sent.
func (p *part) emptied(stopped func(*graph.Stage, int) bool) (bool, error) {
	r, s := p.r, p.r.s
	if p.ends == nil {
		var places []place
		for _, l := range s.inbound(p.stage) {
			if !s.everyTask([]*graph.Stage{l.From}, stopped) || l.From.Global() && r.part(l.From.ID).phase != frozen {
				return false, nil
			}
			if l.topic != "" {
				places = append(places, place{l.topic, int32(r.partition)})
			}
		}
		ends, err := s.cluster.mustList(r.ctx, logEnd, places...)
		if err != nil {
			return false, err
		}
		p.ends = ends
	}
	if slices.ContainsFunc(p.inputs, func(in *input) bool { return in.position() < p.ends[in.place] }) {
		return false, nil
	}
	// The last watermarks came with the news that their senders had stopped.
	p.listen()
	return true, p.run(func() { p.read(false) })
}
