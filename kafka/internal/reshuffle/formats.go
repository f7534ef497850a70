package reshuffle

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/queue"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// sampledOffsets is how much of the end of a partition is searched for a key.
const sampledOffsets = 64

// sampleKey returns a recent record of an input that has a key, if there is one.
func (d *Detector) sampleKey(ctx context.Context, topic string, partitions int) (sample task.Encoded, _ error) {
	tps := admin.Partitions(topic, partitions)
	starts, ends, err := d.cluster.AwaitRange(ctx, tps...)
	for _, tp := range tps {
		if err != nil || sample.Key != nil {
			break
		}
		// An aborted record shows its producer's keys as well as any, and is not waited for.
		err = d.cluster.Scan(ctx, tp, max(starts[tp], ends[tp]-sampledOffsets), ends[tp], kgo.ReadUncommitted(), func(records []*kgo.Record) error {
			var q queue.Queue
			for q.Push(records); !q.Empty(); {
				if e := q.Pop(); e.Key != nil {
					sample = e
				}
			}
			return nil
		})
	}
	if admin.IsOutOfRange(err) {
		err = admin.Retriable(err)
	}
	return sample, err
}

// formatOf returns the format of a record's key, or nil if it has none that can be learnt.
func formatOf(in *graph.Input, sample task.Encoded) (*types.KeyFormat, error) {
	decoder, key := in.Codecs.NewDecoder(in.Topic), in.Shape.Key.New()
	decode := func(encoded []byte, key types.Ptr) (err error) {
		panicked := state.Try(func() { err = decoder.DecodeKey(&task.Encoded{Key: encoded, Headers: sample.Headers}, key) })
		return errors.Join(err, panicked)
	}
	switch err := decode(sample.Key, key); {
	case errors.Is(err, codec.ErrUnavailable):
		return nil, fmt.Errorf("input %q, offset %d: %w", in.Topic, sample.Offset, err)
	case err != nil || sample.Key == nil:
		return nil, nil //nolint:nilerr // The record is for the failure policy.
	}
	return in.Shape.Key.LearnFormat(sample.Key, key, func(encoded []byte, key types.Ptr) bool { return decode(encoded, key) == nil }), nil
}

// learnFormat returns that of an input's keys. For a topic with none, it tries plain JSON.
func (d *Detector) learnFormat(ctx context.Context, in *graph.Input, partitions int) (*types.KeyFormat, error) {
	sample, err := d.sampleKey(ctx, in.Topic, partitions)
	if err != nil {
		return nil, err
	}
	if plain, err := coding.Default(in.Shape.Key.Type); sample.Key == nil && err == nil {
		_ = state.Try(func() { sample.Key, _ = plain.Append(nil, in.Shape.Key.Specimen()) }) // It is only a guess.
	}
	return formatOf(in, sample)
}

// recordedLayout also makes sure that the session's plan agrees with it.
func (d *Detector) recordedLayout() (*plan.Layout, error) {
	recorded, err := progress.Document[plan.Layout](d.progress.Log, plan.LayoutKey)
	if err == nil && !d.plan.Layout.Agrees(*recorded) {
		err = admin.Retriable(errors.New("another instance has decided how new state is partitioned"))
	}
	return recorded, err
}

// checkLayout ends the session if another instance's layout has been recorded in place of its own.
func (d *Detector) checkLayout() error {
	version := d.progress.Version()
	if d.layoutRecorded || version == d.layoutChecked {
		return nil
	}
	recorded, err := d.recordedLayout()
	if err == nil {
		d.layoutChecked, d.layoutRecorded = version, recorded.Covers(d.plan.Layout)
	}
	return err
}

// RecordLayout must come before any row of a new store, in the same or an earlier transaction.
func (d *Detector) RecordLayout(producer *txn.Producer) error {
	recorded, err := d.recordedLayout()
	if err == nil && !recorded.Covers(d.plan.Layout) {
		producer.WriteDocument(plan.LayoutKey, recorded.With(d.plan.Layout))
	}
	return err
}
