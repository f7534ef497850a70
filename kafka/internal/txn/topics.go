package txn

import (
	"strconv"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
)

func largestRecord(topics map[string]admin.Topic) (bytes int) {
	for _, t := range topics {
		bytes = max(bytes, t.MaxRecord()+admin.BatchOverhead)
	}
	return bytes
}

func (p *Producer) known(topic string) (admin.Topic, bool) {
	if info, ok := p.chosen.Load(topic); ok {
		return info.(admin.Topic), true
	}
	info := p.topics[topic]
	return info, info.Settings != nil
}

// Describe must come before the first record for a topic that the plan does not write.
// It asks the brokers once, and any goroutine may call it.
func (p *Producer) Describe(topic string) (admin.Topic, error) {
	if info, ok := p.known(topic); ok {
		return info, nil
	}
	topics, err := p.cluster.DescribeExpected(p.ctx, topic)
	if err == nil && len(topics) == 0 {
		err = admin.MissingTopic(topic, "Route")
	}
	if err == nil {
		err = p.cluster.AddSettings(p.ctx, topics, topic)
	}
	info := topics[topic]
	if err != nil {
		return info, err
	}
	if info.MaxRecord()+admin.BatchOverhead > p.buffered {
		info.Settings["max.message.bytes"] = strconv.Itoa(p.buffered) // The client would fail a larger record.
	}
	p.chosen.Store(topic, info)
	return info, nil
}
