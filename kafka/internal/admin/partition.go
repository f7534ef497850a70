package admin

import (
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/task"
)

// A TopicPartition is a partition of a topic.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns topic/partition, which is stored in the progress log.
func (tp TopicPartition) String() string { return tp.Topic + "/" + strconv.Itoa(int(tp.Partition)) }

// Origin returns the partition as tasks know it.
func (tp TopicPartition) Origin() task.Origin {
	return task.Origin{Topic: tp.Topic, Partition: strconv.Itoa(int(tp.Partition))}
}

// AsMap returns the partition as the client takes it.
func (tp TopicPartition) AsMap() map[string][]int32 {
	return map[string][]int32{tp.Topic: {tp.Partition}}
}

// Partitions returns the first n partitions of a topic.
func Partitions(topic string, n int) (tps []TopicPartition) {
	for p := range int32(n) {
		tps = append(tps, TopicPartition{topic, p})
	}
	return tps
}

// ByTopic groups partitions, and leaves out repeats.
func ByTopic(tps []TopicPartition) map[string][]int32 {
	topics := map[string][]int32{}
	for _, tp := range tps {
		if !slices.Contains(topics[tp.Topic], tp.Partition) {
			topics[tp.Topic] = append(topics[tp.Topic], tp.Partition)
		}
	}
	return topics
}
