package local_test

import (
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// stopAsIfOnKafka is stopWithSavepoint whose positions are marked as Kafka's.
func (j *tally) stopAsIfOnKafka(t *testing.T) {
	t.Helper()
	j.stopWithSavepoint(t)
	log, m, err := job.OpenSavepoint(t.Context(), checkpoint.Dir(j.cfg.FromSavepoint))
	if err == nil {
		m.ID, m.Runtime = m.ID+1, "kafka"
		err = log.Publish(t.Context(), m)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestResumeAt(t *testing.T) {
	t.Parallel()
	say := func(j *tally, where millrace.Resume) { j.cfg.ResumeAt = map[string]millrace.Resume{in.Name: where} }
	inBubble(t, "is needed for a savepoint from Kafka", func(t *testing.T) {
		j := newTally(t)
		j.stopAsIfOnKafka(t)
		for range 2 {
			expectError(t, j.run(t.Context()), in.Name, "Kafka's offsets", "ResumeAt")
		}
		say(j, millrace.FromEnd)
		expectError(t, j.run(t.Context()), "only Kafka can")
		say(j, millrace.FromOffsets(160))
		expectError(t, j.run(t.Context()), "has 2 partitions")
		say(j, millrace.FromOffsets(80, 80))
		j.advance(t)
		j.finish(t)
	})
	inBubble(t, "starts a source that has only the rest", func(t *testing.T) {
		j := newTally(t)
		j.stopAsIfOnKafka(t)
		j.from = sourceOf(2, events(600, 5)[160:]...)
		say(j, millrace.FromStart)
		j.finish(t)
	})
	inBubble(t, "is refused where it would be ignored or do harm", func(t *testing.T) {
		j := newTally(t)
		say(j, millrace.FromStart)
		expectError(t, j.run(t.Context()), "only for a start from a savepoint")
		j.cfg.ResumeAt = nil
		j.stopWithSavepoint(t)
		say(j, millrace.FromStart)
		expectError(t, j.run(t.Context()), "leave it out")
	})
}
