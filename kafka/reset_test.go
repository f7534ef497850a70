package kafka_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

// Brokers list a topic for a moment after its deletion, so a reset that follows
// another can find topics that are gone by the time it reads them.
func TestAResetDoesNotWaitForATopicThatIsBeingDeleted(t *testing.T) {
	t.Parallel()
	for _, request := range []kmsg.Key{kmsg.ListOffsets, kmsg.Fetch} {
		t.Run(request.Name(), func(t *testing.T) {
			r := rigOn(t, kafkatest.NewFake)
			in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
			r.send(in, event{"a", 1, 0})
			r.sumUp(summing(in, out), cfg, out, map[string]int64{"a": 1})
			r.deleteTopic(r.Name("app-sums-changelog"))
			r.Fake.ControlKey(int16(request), func(kmsg.Request) (kmsg.Response, error, bool) {
				r.Fake.DropControl()
				r.Fake.SleepControl(func() { _, _ = r.Admin.DeleteTopic(t.Context(), r.Name("app-progress")) })
				return nil, nil, false
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if _, err := kafka.Reset(ctx, cfg, kafka.ResetOptions{Confirm: true}); err != nil {
				t.Error(err)
			}
		})
	}
}
