package admin

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// reserved are the options that ClientOptions cannot have, since the runtime sets
// them itself or would break under them.
var reserved = []struct {
	instead string
	options map[string]kgo.Opt
}{
	{"remove it: a new application starts at its group's offsets, which kafka-consumer-groups.sh can set, or else at the start, and SkipGaps passes over deleted input", map[string]kgo.Opt{
		"ConsumeResetOffset": kgo.ConsumeResetOffset(kgo.NewOffset()), "ConsumeStartOffset": kgo.ConsumeStartOffset(kgo.NewOffset()),
		"AdjustFetchOffsetsFn": kgo.AdjustFetchOffsetsFn(nil),
	}},
	{"remove it: only committed records are read", map[string]kgo.Opt{
		"FetchIsolationLevel": kgo.FetchIsolationLevel(kgo.ReadCommitted()), "KeepControlRecords": kgo.KeepControlRecords(),
	}},
	{"remove it: the topology says what is read and written", map[string]kgo.Opt{
		"ConsumeTopics": kgo.ConsumeTopics(), "ConsumePartitions": kgo.ConsumePartitions(nil), "ConsumeRegex": kgo.ConsumeRegex(),
		"ConsumeExcludeTopics": kgo.ConsumeExcludeTopics(), "DefaultProduceTopic": kgo.DefaultProduceTopic(""),
		"DefaultProduceTopicAlways": kgo.DefaultProduceTopicAlways(),
	}},
	{"remove it: Config.Application names the group, and its leader assigns the tasks", map[string]kgo.Opt{
		"ConsumerGroup": kgo.ConsumerGroup(""), "ShareGroup": kgo.ShareGroup(""), "GroupProtocol": kgo.GroupProtocol(""),
		"Balancers": kgo.Balancers(), "ServerSideBalancer": kgo.ServerSideBalancer(), "BlockRebalanceOnPoll": kgo.BlockRebalanceOnPoll(),
		"OnPartitionsAssigned": kgo.OnPartitionsAssigned(nil), "OnPartitionsRevoked": kgo.OnPartitionsRevoked(nil), "OnPartitionsLost": kgo.OnPartitionsLost(nil),
	}},
	{"set Config.CommitEvery instead", map[string]kgo.Opt{
		"DisableAutoCommit": kgo.DisableAutoCommit(), "GreedyAutoCommit": kgo.GreedyAutoCommit(), "AutoCommitMarks": kgo.AutoCommitMarks(),
		"AutoCommitInterval": kgo.AutoCommitInterval(0), "AutoCommitCallback": kgo.AutoCommitCallback(nil), "ManualFlushing": kgo.ManualFlushing(),
	}},
	{"remove it: every record is written once, to all replicas in sync", map[string]kgo.Opt{
		"RequiredAcks": kgo.RequiredAcks(kgo.AllISRAcks()), "DisableIdempotentWrite": kgo.DisableIdempotentWrite(), "TransactionalID": kgo.TransactionalID(""),
	}},
	{"remove it: keys are placed by murmur2, as Kafka's own producer places them", map[string]kgo.Opt{"RecordPartitioner": kgo.RecordPartitioner(nil)}},
	{"set Config.MaxRecordBytes, or an output's max.message.bytes, instead", map[string]kgo.Opt{
		"ProducerBatchMaxBytes": kgo.ProducerBatchMaxBytes(0), "ProducerBatchMaxBytesFn": kgo.ProducerBatchMaxBytesFn(nil),
	}},
	{"set Config.InstanceID instead", map[string]kgo.Opt{"InstanceID": kgo.InstanceID("")}},
	{"set Config.SessionTimeout instead", map[string]kgo.Opt{"SessionTimeout": kgo.SessionTimeout(0)}},
	{"set Config.TransactionTimeout instead", map[string]kgo.Opt{"TransactionTimeout": kgo.TransactionTimeout(0)}},
	{"remove it: versions are agreed with the brokers", map[string]kgo.Opt{"MaxVersions": kgo.MaxVersions(nil)}},
	{"end the context of Run instead", map[string]kgo.Opt{"WithContext": kgo.WithContext(context.Background())}},
}

// checkOptions refuses the reserved ClientOptions.
func (c *Config) checkOptions() (errs []error) {
	for _, group := range reserved {
		for _, name := range slices.Sorted(maps.Keys(group.options)) {
			if c.hasOption(group.options[name]) {
				errs = append(errs, fmt.Errorf("ClientOptions has kgo.%s, which Millrace decides itself; %s", name, group.instead))
			}
		}
	}
	return errs
}

// hasOption reports whether one of ClientOptions comes from the same function as like.
func (c *Config) hasOption(like kgo.Opt) bool {
	return slices.ContainsFunc(c.ClientOptions, func(o kgo.Opt) bool { return sourceOf(o) == sourceOf(like) })
}

// sourceOf tells options apart, which franz-go has no way to do. Each is a struct of
// one closure. Inlining copies that closure's code, but keeps its place in the source.
func sourceOf(o kgo.Opt) string {
	v := reflect.ValueOf(o)
	if v.Kind() != reflect.Struct || v.NumField() == 0 || v.Field(0).Kind() != reflect.Func {
		return fmt.Sprintf("%T", o)
	}
	f := runtime.FuncForPC(v.Field(0).Pointer())
	file, line := f.FileLine(f.Entry())
	return fmt.Sprint(file, ":", line)
}
