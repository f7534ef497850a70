package startup

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// findStarts returns where ResumeAt has the inputs start that the application has never
// read. It leaves out those that are read from their beginning.
func (s *Starter) findStarts(ctx context.Context, recorded *plan.Metadata) (map[string]plan.Start, error) {
	starts := map[string]plan.Start{}
	var errs []error
	for _, topic := range slices.Sorted(maps.Keys(s.Settings.ResumeAt)) {
		point, _ := job.ParseResume(s.Settings.ResumeAt[topic]) // kafka.New has checked it.
		if point.IsStart() || s.Plan.IsBound(topic) || recorded.HasRead(topic, s.Plan.Topics[topic].ID) {
			continue
		}
		start, err := s.FindStart(ctx, topic)
		if err != nil {
			// Another instance may have just recorded it, and have gone on from there.
			if now, _ := s.Progress.Metadata(); now.HasRead(topic, s.Plan.Topics[topic].ID) {
				return nil, admin.Retriable(err)
			}
		} else if slices.Max(start.Offsets) > 0 {
			err = s.checkLateTable(topic, recorded)
		}
		starts[topic], errs = start, append(errs, err)
	}
	return starts, admin.MostSevere(errs...)
}

// checkLateTable refuses a table that would lack the rows from before its start. At
// an application's first start, they are loaded or come from a savepoint.
func (s *Starter) checkLateTable(topic string, recorded *plan.Metadata) error {
	for _, t := range s.Plan.TableInputs() {
		_, saved := recorded.RenamedFor(s.Plan.Plan).Stores[t.StoreName()]
		switch first := recorded.Fingerprint == ""; {
		case t.Topic != topic || saved:
		case !first || t.Global && s.Settings.FromSavepoint == "":
			return plan.LateTable(t)
		}
	}
	return nil
}

// keepStarts follows the checks of a start, so that a refusal fixes nothing.
func (s *Starter) keepStarts(ctx context.Context, starts map[string]plan.Start) error {
	for topic, start := range starts {
		if err := s.KeepStart(ctx, topic, start); err != nil {
			return fmt.Errorf("recording where input %q starts: %w", topic, err)
		}
	}
	return nil
}
