package kafka_test

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace/internal/kafkatest"
)

// refuseSettings has the fake create no topic that has a setting which it objects to.
func (r *rig) refuseSettings(code *kerr.Error, whenValidating bool, objects func(name, value string) bool) {
	r.Fake.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		req := request.(*kmsg.CreateTopicsRequest)
		for _, setting := range req.Topics[0].Configs {
			if objects(setting.Name, *setting.Value) && (whenValidating || !req.ValidateOnly) {
				response := req.ResponseKind().(*kmsg.CreateTopicsResponse)
				response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: req.Topics[0].Topic, ErrorCode: code.Code, ErrorMessage: kmsg.StringPtr("we do not allow " + setting.Name)}}
				return response, nil, true
			}
		}
		return nil, nil, false
	})
}

func TestSettingsThatAreOnlyPreferredAreDroppedWhenRefused(t *testing.T) {
	t.Parallel()
	hosted := func(name, value string) bool {
		n, _ := strconv.Atoi(value)
		return name == "segment.bytes" && n < 50<<20 || name == "min.cleanable.dirty.ratio"
	}
	for name, c := range map[string]struct {
		code           *kerr.Error
		whenValidating bool
		objects        func(name, value string) bool
		progress       map[string]string // some settings that its topic still gets
	}{
		"Kafka 3.5":      {kerr.InvalidConfig, true, func(name, _ string) bool { return name == "message.timestamp.before.max.ms" }, map[string]string{"segment.bytes": "4194304"}},
		"a hosted one":   {kerr.PolicyViolation, true, hosted, map[string]string{"segment.bytes": "52428800", "delete.retention.ms": "600000"}},
		"a later policy": {kerr.PolicyViolation, false, hosted, map[string]string{"cleanup.policy": "compact"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := rigOn(t, kafkatest.NewFake)
			in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
			r.refuseSettings(c.code, c.whenValidating, c.objects)
			r.send(in, ones(10, 10)...)
			r.start(summingShuffled(in, out), cfg)
			r.awaitTable(out, each(10, 1))
			described, err := r.Admin.DescribeTopicConfigs(t.Context(), cfg.Application+"-progress")
			r.Must(err)
			got := map[string]string{}
			for _, setting := range described[0].Configs {
				got[setting.Key] = setting.MaybeValue()
			}
			for setting, want := range c.progress {
				if got[setting] != want {
					t.Errorf("%s is %q, want %s", setting, got[setting], want)
				}
			}
		})
	}
}

func TestARefusedSettingThatIsNeededEndsTheRunInTheBrokersWords(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out := r.topic("in", 1), r.topic("out", 1)
	r.refuseSettings(kerr.InvalidConfig, true, func(name, _ string) bool { return name == "cleanup.policy" })
	r.start(summing(in, out), r.config()).fails("-progress", "we do not allow cleanup.policy", "create the topic yourself")
}
