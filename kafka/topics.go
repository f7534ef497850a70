package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

type topicInfo struct {
	id         string // differs once the topic is deleted and made again
	partitions int
	settings   map[string]string
}

func (t topicInfo) number(setting string, fallback int64) int64 {
	if n, err := strconv.ParseInt(t.settings[setting], 10, 64); err == nil {
		return n
	}
	return fallback
}

func (t topicInfo) duration(setting string, fallback time.Duration) time.Duration {
	return time.Duration(min(t.number(setting, fallback.Milliseconds()), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// batchOverhead is enough for the headers of a batch and of its one record.
const batchOverhead = 256

// maxRecord is the most bytes of key, value and headers that the topic takes.
func (t topicInfo) maxRecord() int {
	return int(min(t.number("max.message.bytes", 1<<20), 64<<20)) - batchOverhead
}

// describe returns those of the topics that exist, without their settings.
func (c *cluster) describe(ctx context.Context, names ...string) (map[string]topicInfo, error) {
	topics := map[string]topicInfo{}
	if len(names) == 0 {
		return topics, nil
	}
	details, err := c.ListTopics(ctx, names...)
	if err != nil {
		return nil, c.cfg.explain(fmt.Sprintf("describe the topics %q", names), err)
	}
	for name, d := range details {
		switch {
		case errors.Is(d.Err, kerr.UnknownTopicOrPartition):
		case d.Err != nil:
			return nil, c.cfg.explain("describe topic "+name, d.Err)
		default:
			topics[name] = topicInfo{id: d.ID.String(), partitions: len(d.Partitions)}
		}
	}
	return topics, nil
}

// newsDelay is how long a broker may take to hear of a topic that was just made.
const newsDelay = 3 * time.Second

// expect is describe for topics that should exist.
func (c *cluster) expect(ctx context.Context, names ...string) (map[string]topicInfo, error) {
	for began := time.Now(); ; {
		topics, err := c.describe(ctx, names...)
		if err != nil || len(topics) == len(names) || time.Since(began) > min(newsDelay, c.cfg.ConnectTimeout) || !sleep(ctx, 200*time.Millisecond) {
			return topics, err
		}
	}
}

func (c *cluster) addSettings(ctx context.Context, topics map[string]topicInfo, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	resources, err := c.DescribeTopicConfigs(ctx, names...)
	if err != nil {
		return c.cfg.explain(fmt.Sprintf("read the settings of the topics %q", names), err)
	}
	for _, r := range resources {
		if r.Err != nil {
			return c.cfg.explain("read the settings of topic "+r.Name, r.Err)
		}
		info := topics[r.Name]
		info.settings = map[string]string{}
		for _, setting := range r.Configs {
			info.settings[setting.Key] = setting.MaybeValue()
		}
		topics[r.Name] = info
	}
	return nil
}

// userTopics describes the inputs and outputs, which are the user's to create.
func (c *cluster) userTopics(ctx context.Context, b *blueprint) (map[string]topicInfo, error) {
	var outputs []string
	for _, out := range b.Outputs {
		outputs = append(outputs, out.Topic)
	}
	names := slices.Concat(b.inputTopics(), outputs)
	topics, err := c.expect(ctx, names...)
	if err != nil {
		return nil, err
	}
	var missing []error
	for _, name := range names {
		if _, ok := topics[name]; !ok {
			missing = append(missing, fmt.Errorf("topic %q does not exist; create it, as with kafka-topics.sh --create --topic %[1]s --partitions 6, or correct its Name", name))
		}
	}
	if len(missing) > 0 {
		return nil, errors.Join(missing...)
	}
	return topics, c.addSettings(ctx, topics, outputs...)
}

// A topicKind is the settings of one kind of internal topic.
type topicKind struct {
	// required are checked in a topic that exists; preferred are only for a new one.
	required, preferred map[string]string
}

var (
	// Nothing is deleted by age, which event time from years ago would trip.
	changelogKind = topicKind{
		required: map[string]string{"cleanup.policy": "compact", "message.timestamp.type": "CreateTime"},
		preferred: map[string]string{
			"retention.ms": "-1", "segment.bytes": "104857600", "message.timestamp.before.max.ms": strconv.FormatInt(math.MaxInt64, 10),
		},
	}
	shuffleKind = topicKind{
		required:  map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
		preferred: map[string]string{"segment.bytes": "52428800"},
	}
	// Every start reads the ledger, so its uncompacted head is kept short.
	ledgerKind = topicKind{
		required:  map[string]string{"cleanup.policy": "compact"},
		preferred: map[string]string{"segment.bytes": "4194304", "min.cleanable.dirty.ratio": "0.1", "delete.retention.ms": "600000"},
	}
)

// ensure creates those of the topics that are missing, checks them all, and adds
// them to known. wanted has their partition counts.
func (c *cluster) ensure(ctx context.Context, known map[string]topicInfo, kind topicKind, wanted map[string]int) error {
	names := slices.Sorted(maps.Keys(wanted))
	topics, err := c.describe(ctx, names...)
	if err != nil {
		return err
	}
	var created error
	for _, name := range names {
		if _, ok := topics[name]; !ok {
			if err := c.create(ctx, name, wanted[name], kind); err != nil {
				return err
			}
			created = passing{fmt.Errorf("topic %s has been created, and the brokers do not list it yet", name)}
		}
	}
	if err := cmp.Or(created, c.addSettings(ctx, topics, slices.Sorted(maps.Keys(topics))...)); err != nil {
		return err
	}
	var errs []error
	for _, name := range names {
		t := topics[name]
		known[name] = t
		if t.partitions != wanted[name] {
			errs = append(errs, fmt.Errorf("topic %s has %d partitions, and the application now needs %d, which would split the state of its keys; %s", name, t.partitions, wanted[name], repartitionRemedy))
		}
		for _, setting := range slices.Sorted(maps.Keys(kind.required)) {
			if got, ok := t.settings[setting]; ok && got != kind.required[setting] {
				errs = append(errs, fmt.Errorf("topic %s has %s=%s, which could lose records; set it with kafka-configs.sh --alter --topic %[1]s --add-config %[2]s=%[4]s", name, setting, got, kind.required[setting]))
			}
		}
	}
	return errors.Join(errs...)
}

const repartitionRemedy = "set Partitions to the old count if you have changed that or Reshuffle; to change the count of the state itself, stop with a savepoint and start a new Application from it"
