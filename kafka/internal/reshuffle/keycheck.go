package reshuffle

import (
	"context"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Inputs that are read together in time order may encode their keys differently, as with
// two ids of a schema. Each may be placed by murmur2, and a key still be in two partitions.
// So their struct keys also have to be where one format would put them.

// sharedFormat returns that format for a stage, or nil if none can be learnt. It shuffles
// an input that has another. Until some input has a key, it looks again at each call.
func (d *Detector) sharedFormat(ctx context.Context, stage *graph.Stage) (*types.KeyFormat, error) {
	d.formatsMu.Lock()
	defer d.formatsMu.Unlock()
	shared, sampled := d.formats[stage.Inputs[0].Topic]
	if sampled {
		return shared, nil
	}
	for _, in := range stage.Inputs {
		if !in.Shape.Key.CanFormat() {
			continue
		}
		partitions := d.plan.Topics[in.Topic].Partitions
		sample, err := d.sampleKey(ctx, in.Topic, partitions)
		if err != nil {
			return nil, err
		}
		sampled = sampled || sample.Key != nil
		switch format, _ := formatOf(in, sample); { // Its task reports a codec that is unavailable.
		case shared == nil:
			shared = format
		case format != nil && !format.Equal(shared):
			return nil, d.reshuffle(ctx, in.Topic, partitions, "its keys are encoded otherwise than those of an input that it is joined to")
		}
	}
	if sampled {
		d.formats[stage.Inputs[0].Topic] = shared
	}
	return shared, nil
}

// A KeyCheck checks the keys of one partition of a co-partitioned stage, for one goroutine.
type KeyCheck struct {
	detector   *Detector
	stage      *graph.Stage
	at         admin.TopicPartition
	partitions int

	keys    *types.Key
	decoder *task.RecordDecoder
	key     types.Ptr
	format  *types.KeyFormat
	settled bool // the format is known, or that there is none
}

// NewKeyCheck takes a stage of the present session's plan.
func (d *Detector) NewKeyCheck(stage *graph.Stage, at admin.TopicPartition) *KeyCheck {
	in := stage.Input(at.Topic)
	return &KeyCheck{
		detector: d, stage: stage, at: at, partitions: d.plan.Topics[at.Topic].Partitions,
		keys: in.Shape.Key, decoder: in.Codecs.NewDecoder(at.Topic), key: in.Shape.Key.New(), settled: !in.Shape.Key.CanFormat(),
	}
}

// Misplaced reports whether a record is in another partition than the stage's other inputs have its key in.
func (c *KeyCheck) Misplaced(ctx context.Context, e *task.Encoded) (_ bool, err error) {
	if misplaced := Misplaced(e.Key, c.at.Partition, c.partitions); misplaced || e.Key == nil {
		return misplaced, nil
	}
	if !c.settled {
		if c.format, err = c.detector.sharedFormat(ctx, c.stage); err != nil {
			return false, err
		}
		c.settled = true
	}
	if c.format == nil {
		return false, nil
	}
	decoded := false // A key that cannot be is for the failure policy.
	c.keys.Clear(c.key)
	_ = state.Try(func() { decoded = c.decoder.DecodeKey(e, c.key) == nil })
	return decoded && c.keys.PartitionIn(c.format, c.key)%uint32(c.partitions) != uint32(c.at.Partition), nil
}
