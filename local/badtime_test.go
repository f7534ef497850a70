package local_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

func TestABadTimeWithinABatchFailsItsOwnRecord(t *testing.T) {
	t.Parallel()
	for cause, bad := range map[string]time.Time{"event time is missing": {}, "in the year 12000": time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC)} {
		topic := in
		topic.Time = func(e event) time.Time {
			if e.At == 1 {
				return bad
			}
			return time.UnixMilli(e.At)
		}
		topology, to := millrace.NewTopology(), newSink[string]()
		millrace.Map(millrace.Read(topology, topic), func(_ int64, e event) string { return fmt.Sprint(e.At) }).Write(out)
		bindings := []local.Binding{local.From(topic, local.SliceSource(events(4, 1))), local.To(out, to)}

		_, err := run(t.Context(), topology, config(t), bindings...)
		expectError(t, err, cause)
		topology.SkipFailures()
		if stats := finish(t, topology, config(t), bindings...); stats.Failed != 1 {
			t.Errorf("%d records failed, want 1", stats.Failed)
		}
		expectRows(t, to, []string{"0", "2", "3"})
	}
}
