package savepoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/bound"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A resumption is where a partition starts in an application from a savepoint.
type resumption struct {
	offset int64
	saved  checkpoint.Input // zero if the offset is the user's
}

// resumptions leaves out the partitions that begin at the group's offset, or at their start.
func (im *importer) resumptions(ctx context.Context, m *checkpoint.Manifest) (map[admin.TopicPartition]resumption, error) {
	points, err := job.ResumePoints(im.Settings.ResumeAt, m, im.Plan.AllInputs(), im.Settings.DropUnclaimedState)
	if err != nil {
		return nil, err
	}
	found := map[admin.TopicPartition]resumption{}
	im.sources = map[string]source.Listing{}
	var errs []error
	for _, stage := range im.Plan.Stages {
		for _, in := range stage.Inputs {
			if from := im.Plan.Bound.Sources[in.Topic]; from != nil {
				im.sources[in.Topic], err = from.Resume(ctx, m, points)
			} else {
				err = im.resumeTopic(ctx, found, in.Topic, in.Global, m, points)
			}
			if admin.IsRetriable(err) {
				return nil, err
			}
			errs = append(errs, err)
		}
	}
	return found, errors.Join(errs...)
}

func (im *importer) resumeTopic(ctx context.Context, found map[admin.TopicPartition]resumption, topic string, global bool, m *checkpoint.Manifest, points map[string]job.ResumePoint) error {
	tps := im.Plan.Partitions(topic)
	e, extentErr := im.Extent(ctx, tps...)
	committed, committedErr := im.Cluster.AwaitCommitted(ctx, tps...)
	if err := admin.MostSevere(extentErr, committedErr); err != nil {
		return err
	}
	saved, misfit := im.savedOffsets(m, topic, e)
	switch point, given := points[topic]; {
	case given && slices.ContainsFunc(saved, func(r resumption) bool { return r.saved.TopicID != "" }):
		return job.NeedlessResume(topic)
	case given:
		return im.resumeAt(ctx, found, topic, point, m)
	case misfit != "" && (global || slices.ContainsFunc(tps, func(tp admin.TopicPartition) bool { return committed[tp].Offset < 0 })):
		return job.NeedsResume(topic, misfit)
	}
	for _, tp := range tps {
		if i := slices.IndexFunc(saved, func(r resumption) bool { return r.saved.Partition == tp.Origin().Partition }); i >= 0 {
			found[tp] = saved[i]
		} else if len(saved) > 0 {
			found[tp] = resumption{} // It has been added since, so all that it ever had is unread.
		}
	}
	return nil
}

// savedOffsets returns a savepoint's positions in a topic, or why they do not apply.
func (im *importer) savedOffsets(m *checkpoint.Manifest, topic string, e app.Extent) (saved []resumption, misfit string) {
	for _, in := range m.Inputs {
		if in.Topic != topic {
			continue
		}
		partition, partitionErr := strconv.ParseInt(in.Partition, 10, 32)
		offset, offsetErr := strconv.ParseInt(in.Position, 10, 64)
		switch end, exists := e.Ends[admin.TopicPartition{Topic: topic, Partition: int32(partition)}]; {
		case m.Runtime != app.RuntimeName || in.Bound || partitionErr != nil || offsetErr != nil:
			return nil, "its saved positions are not Kafka's offsets"
		case in.TopicID != "" && in.TopicID != im.Plan.Topics[topic].ID:
			return nil, "its saved offsets are of another topic of that name, which has been deleted or is in another cluster"
		case !exists || offset > end:
			return nil, fmt.Sprintf("it does not reach the saved offset %d of partition %d, as after it has been deleted and made again", offset, partition)
		}
		saved = append(saved, resumption{offset, in})
	}
	return saved, ""
}

// resumeAt finds the offsets that the user has described.
func (im *importer) resumeAt(ctx context.Context, found map[admin.TopicPartition]resumption, topic string, point job.ResumePoint, m *checkpoint.Manifest) error {
	start, err := im.FindStart(ctx, topic)
	if err != nil {
		return err
	}
	for _, t := range im.Plan.TableInputs() {
		saved := slices.ContainsFunc(m.Stores, func(st checkpoint.Store) bool { return schema.Covers(t.Rows.Store, st.Name) })
		if t.Topic == topic && !saved && !point.IsStart() && slices.Max(start.Offsets) > 0 {
			return plan.LateTable(t)
		}
	}
	for _, tp := range im.Plan.Partitions(topic) {
		offset, _ := start.Offset(tp.Partition)
		found[tp] = resumption{offset: offset}
	}
	return nil
}

// resumeSources gives each reader of a bound source its positions.
func (im *importer) resumeSources(to *txn.Producer) {
	for _, id := range im.Plan.TaskIDs {
		for _, stage := range id.Stages {
			for _, topic := range im.Plan.SourcesOf(stage) {
				bound.Write(to, plan.SourceName(stage.Input(topic), id), source.Listing{}, im.sources[topic])
			}
		}
	}
}

// checkUnreleased makes sure that no source has let go of what follows its positions.
func (im *importer) checkUnreleased(ctx context.Context) error {
	for _, topic := range im.Plan.BoundInputs() {
		if from := im.Plan.Bound.Sources[topic]; from.Acknowledges() {
			if err := from.TryAll(ctx, im.sources[topic]); err != nil {
				return err
			}
		}
	}
	return nil
}
