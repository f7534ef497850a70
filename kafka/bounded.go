package kafka

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
)

// A bounded application finishes from its sources down. A part is done once it has
// had the end of each input and committed all that follows, and it stays done.

func doneName(stage *graph.Stage, partition int) string {
	return indexed("done", strconv.Itoa(stage.ID), partition)
}

func (s *session) isDone(stage *graph.Stage, partition int) bool {
	return slices.Equal(s.ledger.get(s.revised(doneName(stage, partition), stage)), []int64{1})
}

// resumeEnding takes up what the part had committed. A source that was done runs
// once more, since the rest of its unit has to hear of its end. It knows of that
// from the start: a commit may come before its first batch, and must take nothing back.
func (p *part) resumeEnding() {
	r := p.r
	switch p.done = r.s.isDone(p.stage, r.partition); {
	case !p.done:
	case len(p.stage.Inputs) == 0:
		p.phase = frozen
	default:
		for _, in := range p.inputs {
			in.stop = min(in.stop, in.fetched)
			in.decoder.End()
		}
	}
	r.keep(r.s.revised(doneName(p.stage, r.partition), p.stage), func(dst []int64) []int64 {
		if p.done {
			dst = append(dst, 1)
		}
		return dst
	})
}

func (p *part) approachEnd() error {
	if len(p.stage.Inputs) > 0 && slices.ContainsFunc(p.inputs, func(in *input) bool { return !in.ended() }) {
		return nil
	}
	ready, err := p.emptied(p.r.s.isDone)
	if !ready || err != nil {
		return err
	}
	if err := p.drain(); err != nil || p.Unfinished() {
		return err
	}
	p.phase, p.done, p.r.stirred = frozen, true, true
	return nil
}

// checkBounded keeps an application that has been Bounded to what it was. A part
// that is done takes no more input, and is known by its place in the topology.
func (s *session) checkBounded(recorded *catalog) error {
	switch {
	case recorded.Ends == nil:
	case !s.cfg.Bounded:
		return errors.New("the application was started as Bounded, and the end of its input cannot be taken back; set Bounded again, or choose another Application")
	case recorded.Outline != s.outline:
		return errors.New("the application was started as Bounded with other inputs, stores or shuffles, and what has finished of it would miss records; run that topology, start over with millrace reset, or choose another Application")
	}
	return nil
}

// findEnds returns where the inputs end now. The application waits for any
// transaction that is open before there.
func (s *session) findEnds(ctx context.Context) (map[string]int64, error) {
	var places []place
	for _, topic := range s.inputTopics() {
		places = append(places, s.partitions(topic)...)
	}
	found, err := s.cluster.offsets(ctx, logEnd, places...)
	ends := map[string]int64{}
	for at, end := range found {
		ends[at.String()] = end
	}
	return ends, err
}
