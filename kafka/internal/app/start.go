package app

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

func startKey(topic string) string { return "start/" + topic }

// FindStart returns the offsets that ResumeAt describes for an input. They are those
// that [Env.KeepStart] has kept, if any.
func (e *Env) FindStart(ctx context.Context, topic string) (plan.Start, error) {
	said, tps := e.Settings.ResumeAt[topic], e.Plan.Partitions(topic)
	start := plan.Start{Resume: string(said), TopicID: e.Plan.Topics[topic].ID, Time: time.Now().UnixMilli()}
	point, err := job.ParseResume(said)
	if err != nil {
		return start, err
	}
	x, extentErr := e.Extent(ctx, tps...)
	committed, committedErr := e.Cluster.AwaitCommitted(ctx, tps...)
	kept, keptErr := progress.Document[plan.Start](e.Progress.Log, startKey(topic))
	switch err := admin.MostSevere(extentErr, committedErr, keptErr); {
	case err != nil:
		return start, err
	case slices.ContainsFunc(tps, func(tp admin.TopicPartition) bool { return committed[tp].SetExternally() }):
		return start, fmt.Errorf("input %q: the group %s has offsets in it, and ResumeAt says where it resumes too; leave it out of ResumeAt, or choose a new Application", topic, e.Plan.Application)
	case kept.Resume == start.Resume && kept.TopicID == start.TopicID:
		return *kept, nil
	}
	inOrder := func(offsets map[admin.TopicPartition]int64) (list []int64) {
		for _, tp := range tps {
			list = append(list, offsets[tp])
		}
		return list
	}
	start.Offsets, err = point.Resolve(inOrder(x.Deleted), inOrder(x.Ends), func(millis int64) ([]int64, error) {
		found, err := e.Cluster.AwaitOffsets(ctx, admin.OffsetSpec{Timestamp: millis}, tps...)
		return inOrder(found), err
	})
	if err != nil {
		return start, fmt.Errorf("ResumeAt has %q for input %q: %w", said, topic, err)
	}
	return start, nil
}

// KeepStart writes in no transaction, so that "the end" stays where it was when the
// first instance started, however long the application takes to get going.
func (e *Env) KeepStart(ctx context.Context, topic string, start plan.Start) error {
	if kept, err := progress.Document[plan.Start](e.Progress.Log, startKey(topic)); err != nil || kept.Time == start.Time {
		return err
	}
	return e.Progress.WriteDocumentNow(ctx, startKey(topic), start)
}
