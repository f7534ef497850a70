package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// hostedSegmentBytes is the least segment.bytes that some hosted clusters allow.
const hostedSegmentBytes = 50 << 20

// create makes an internal topic, with as many of its preferred settings as the
// cluster accepts. An older broker lacks some, and a policy may forbid others.
func (c *Cluster) create(ctx context.Context, name string, partitions int, kind TopicKind) error {
	ask := func(call creator, settings ...map[string]string) error {
		return c.askToCreate(ctx, call, name, partitions, settings)
	}
	required := maps.Clone(kind.required)
	required["max.message.bytes"] = strconv.Itoa(c.Config.MaxRecordBytes + BatchOverhead)
	preferred := maps.Clone(kind.preferred)
	segment, _ := strconv.Atoi(preferred["segment.bytes"])
	segment = max(segment, 2*c.Config.MaxRecordBytes)
	preferred["segment.bytes"] = strconv.Itoa(segment)

	err := ask(c.CreateTopics, required, preferred)
	if !refusedSettings(err) {
		return c.Config.Explain("create topic "+name, err)
	}
	accepted := map[string]string{}
	for _, setting := range slices.Sorted(maps.Keys(preferred)) {
		values := []string{preferred[setting]}
		if setting == "segment.bytes" && segment < hostedSegmentBytes {
			values = append(values, strconv.Itoa(hostedSegmentBytes))
		}
		for _, value := range values {
			if err := ask(c.ValidateCreateTopics, required, accepted, map[string]string{setting: value}); err == nil {
				accepted[setting] = value
				break
			} else if !refusedSettings(err) {
				return c.Config.Explain("create topic "+name, err)
			}
		}
	}
	refusal := err
	// A policy may be applied only when a topic is really made.
	if err = ask(c.CreateTopics, required, accepted); refusedSettings(err) && len(accepted) > 0 {
		accepted, err = nil, ask(c.CreateTopics, required)
	}
	if err == nil {
		c.Config.Logger.Info("created a topic without the optional settings that the cluster refuses", "topic", name, "kept", accepted, "refusal", refusal)
	}
	return c.Config.Explain("create topic "+name, err)
}

func refusedSettings(err error) bool {
	return errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation)
}

type creator func(ctx context.Context, partitions int32, replicas int16, settings map[string]*string, topics ...string) (kadm.CreateTopicResponses, error)

func (c *Cluster) askToCreate(ctx context.Context, call creator, name string, partitions int, lists []map[string]string) error {
	settings := map[string]*string{}
	for _, list := range lists {
		for setting, value := range list {
			settings[setting] = &value
		}
	}
	answers, err := call(ctx, int32(partitions), int16(cmp.Or(c.Config.ReplicationFactor, -1)), settings, name)
	switch answer := answers[name]; {
	case err != nil || answer.Err == nil || errors.Is(answer.Err, kerr.TopicAlreadyExists):
		return err
	case answer.ErrMessage != "":
		return fmt.Errorf("%w (the broker says: %s)", answer.Err, answer.ErrMessage)
	default:
		return answer.Err
	}
}
