package kafka

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A bounded application finishes from its sources down. A stage task is done once it has
// had the end of each input and committed all that follows, and it stays done.

func doneName(stage *graph.Stage, partition int) string {
	return progress.Name("done", strconv.Itoa(stage.ID), partition)
}

func (s *session) isDone(stage *graph.Stage, partition int) bool {
	return slices.Equal(s.progressLog.Get(s.Revised(doneName(stage, partition), stage)), []int64{1})
}

// resumeEnding takes up what the stage task had committed. A source that was done runs
// once more, since the rest of its subtopology has to hear of its end. It knows of that
// from the start: a commit may come before its first batch, and must take nothing back.
func (t *stageTask) resumeEnding() {
	r := t.r
	switch t.done = r.s.isDone(t.stage, r.Partition); {
	case !t.done:
	case len(t.stage.Inputs) == 0:
		t.phase = quiesced
	default:
		for _, in := range t.inputs {
			in.stop = min(in.stop, in.fetched)
			in.decoder.End()
		}
	}
	r.track(r.s.Revised(doneName(t.stage, r.Partition), t.stage), func(dst []int64) []int64 {
		if t.done {
			dst = append(dst, 1)
		}
		return dst
	})
}

func (t *stageTask) approachEnd() error {
	if len(t.stage.Inputs) > 0 && slices.ContainsFunc(t.inputs, func(in *input) bool { return !in.ended() }) {
		return nil
	}
	ready, err := t.inputsDrained(t.r.s.isDone)
	if !ready || err != nil {
		return err
	}
	if err := t.drain(); err != nil || t.Unfinished() {
		return err
	}
	t.phase, t.done, t.r.dirty = quiesced, true, true
	return nil
}

// checkBounded keeps an application that has been Bounded to what it was. A stage task
// that is done takes no more input, and is known by its place in the topology.
func (s *session) checkBounded(recorded *plan.Metadata) error {
	switch {
	case recorded.Ends == nil:
	case !s.cfg.Bounded:
		return errors.New("the application was started as Bounded, and the end of its input cannot be taken back; set Bounded again, or choose another Application")
	case recorded.Outline != s.Outline:
		return errors.New("the application was started as Bounded with other inputs, stores or shuffles, and what has finished of it would miss records; run that topology, start over with millrace reset, or choose another Application")
	}
	return nil
}

// findEnds returns where the inputs end now. The application waits for any
// transaction that is open before there.
func (s *session) findEnds(ctx context.Context) (map[string]int64, error) {
	var tps []admin.TopicPartition
	for _, topic := range s.InputTopics() {
		tps = append(tps, s.Partitions(topic)...)
	}
	found, err := s.cluster.Offsets(ctx, admin.LogEnd, tps...)
	ends := map[string]int64{}
	for tp, end := range found {
		ends[tp.String()] = end
	}
	return ends, err
}
