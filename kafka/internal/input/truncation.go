package input

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A truncation records that a partition had been read up to one offset when the
// brokers cut it back to another. New records then hide that.
type truncation struct {
	Read int64 `json:"read"`
	End  int64 `json:"end"`
}

func truncationKey(inputName string) string { return "truncated/" + inputName }

// noteTruncation follows a fetch that found the log shorter than it was. The next
// session decides whether anything that was committed depends on what is gone.
func (in *Partition) noteTruncation(end int64, cause error) error {
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](cause); ok {
		end = min(end, loss.ResetTo)
	}
	s := in.env
	if err := s.Progress.WriteDocumentNow(s.Session.Context(), truncationKey(in.name), truncation{in.fetched, end}); err != nil {
		return err
	}
	return admin.Retriable(fmt.Errorf("%v no longer reaches offset %d: %w", in.TopicPartition, in.fetched, cause))
}

// checkTruncation refuses to resume in a part of the log that the brokers have lost.
func (in *Partition) checkTruncation() error {
	s, key := in.env, truncationKey(in.name)
	t, err := progress.Document[truncation](s.Progress.Log, key)
	if err != nil {
		return err
	}
	lost := t.End < in.fetched && in.fetched <= t.Read
	if !lost && in.fetched > in.end {
		lost, *t = true, truncation{in.fetched, in.end}
		if err := s.Progress.WriteDocumentNow(s.Session.Context(), key, t); err != nil {
			return err
		}
	}
	switch {
	case lost && in.unpacker != nil:
		return fmt.Errorf("%v was cut back to offset %d after it had been read up to %d, so the brokers have lost records; %s", in.TopicPartition, t.End, in.fetched, admin.StartOver)
	case lost && !s.Settings.SkipGaps:
		return fmt.Errorf("input %q, partition %d was cut back to offset %d after it had been read up to %d, so the brokers have lost records that the state has had; set SkipGaps to keep their effect and go on at offset %[3]d, or %[5]s",
			in.Topic, in.Partition, t.End, in.fetched, admin.StartOver)
	case lost:
		s.Logger.Warn("going back in an input that has lost records", "topic", in.Topic, "partition", in.Partition, "from", in.fetched, "to", t.End)
		in.fetched = t.End
	}
	if *t != (truncation{}) {
		s.Producer.WriteDocument(key, truncation{})
	}
	return nil
}
