package kafka

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The most that one fetch of a probe, and of a scan, asks for.
const (
	probeBytes = 64 << 10
	scanBytes  = 1 << 20
)

// fetch returns some records from an offset, with the markers of transactions, and
// the offset to go on at. Unlike a consumer, it says when that has moved without a
// record: compaction can leave a log's last offsets with nothing in them.
func (c *cluster) fetch(ctx context.Context, at place, from int64, level kgo.IsolationLevel, maxBytes int32) (_ []*kgo.Record, next int64, _ error) {
	topics, err := c.ListTopics(ctx, at.topic)
	if err = cmp.Or(err, topics[at.topic].Err); err != nil {
		return nil, from, err
	}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = at.partition, from, maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.Topics = maxBytes, []kmsg.FetchRequestTopic{{Topic: at.topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	committed := level == kgo.ReadCommitted()
	if committed {
		req.IsolationLevel = stableEnd.isolation
	}
	resp, err := req.RequestWith(ctx, c.client.Broker(int(topics[at.topic].Partitions[at.partition].Leader)))
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, from, err
	}
	raw := &resp.Topics[0].Partitions[0]
	opts := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: from, IsolationLevel: level, Topic: at.topic, Partition: at.partition}
	fetched, next := kgo.ProcessFetchPartition(opts, raw, kgo.DefaultDecompressor(), nil)
	readable := raw.HighWatermark
	if committed {
		readable = raw.LastStableOffset
	}
	switch {
	case fetched.Err != nil:
		return nil, from, fetched.Err
	case len(raw.RecordBatches) > 0 || from >= readable:
		return fetched.Records, max(next, from), nil
	}
	// Another kind of topic may have nothing yet, as while it reads from tiered storage.
	settings := map[string]topicInfo{}
	if err := c.addSettings(ctx, settings, at.topic); err != nil || !settings[at.topic].compacted() {
		return nil, from, err
	}
	return nil, readable, nil
}

// skipVoid returns the first offset from a given one at which a consumer could
// get anything. One that waited to see the offsets before it would wait for ever.
func (c *cluster) skipVoid(ctx context.Context, at place, from int64) int64 {
	records, next, _ := c.fetch(ctx, at, from, kgo.ReadCommitted(), probeBytes) // The caller asks again.
	if len(records) > 0 {
		return from
	}
	return next
}

// scan visits the records and markers of the offsets [from, to), some at a time.
// At the committed level, it waits for the transactions that are open among them.
func (c *cluster) scan(ctx context.Context, at place, from, to int64, level kgo.IsolationLevel, visit func([]*kgo.Record) error) error {
	for from < to {
		var records []*kgo.Record
		var next int64
		var gone error
		err := c.cfg.persist(ctx, func() (err error) {
			records, next, err = c.fetch(ctx, at, from, level, scanBytes)
			if err = c.cfg.explain("read topic "+at.topic, err); displaced(err) || errors.Is(err, kerr.UnknownTopicOrPartition) {
				gone, err = err, nil
			}
			return err
		})
		if err = cmp.Or(err, gone); err != nil {
			return err
		}
		if err := visit(records[:indexOf(records, to)]); err != nil {
			return err
		}
		if next == from && !sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
		from = next
	}
	return nil
}

var errFound = errors.New("found")

// firstRecord returns a committed record that is the first of one of some
// partitions, from the offset that a map may have for it, or nil if all are empty.
func (c *cluster) firstRecord(ctx context.Context, from map[place]mark, places ...place) (*kgo.Record, error) {
	return c.findRecord(ctx, from, places, func(*kgo.Record) bool { return true })
}

// findRecord is firstRecord among those that match.
func (c *cluster) findRecord(ctx context.Context, from map[place]mark, places []place, match func(*kgo.Record) bool) (first *kgo.Record, _ error) {
	starts, startsErr := c.mustList(ctx, logStart, places...)
	ends, endsErr := c.mustList(ctx, logEnd, places...)
	if err := worst(startsErr, endsErr); err != nil {
		return nil, err
	}
	for _, at := range places {
		err := c.scan(ctx, at, max(from[at].offset, starts[at]), ends[at], kgo.ReadCommitted(), func(records []*kgo.Record) error {
			if i := slices.IndexFunc(records, func(r *kgo.Record) bool { return !r.Attrs.IsControl() && match(r) }); i >= 0 {
				first = records[i]
				return errFound
			}
			return nil
		})
		if first != nil {
			break
		}
		if err != nil {
			return nil, err
		}
	}
	return first, nil
}
