package reshuffle

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/queue"
)

const (
	// probeOffsets is how much of each end of a stream's backlog is probed.
	probeOffsets = 1 << 13

	// probesAtOnce bounds the fetches. probeTimeout bounds the wait of a start, and that
	// for one partition of a stream, whose task checks each record before joining it.
	probesAtOnce = 16
	probeTimeout = 3 * time.Second
)

// A misplacedKey is what a probe looks for.
type misplacedKey struct {
	at     admin.TopicPartition
	offset int64
}

func (misplacedKey) Error() string { return "a key is in the wrong partition" }

// Probe gives probeBacklog a short while. If that needs longer, the session starts
// meanwhile, and only the stages that depend on it wait.
func (d *Detector) Probe(ctx context.Context, recorded *plan.Metadata) error {
	for _, stage := range d.plan.Stages {
		if d.plan.Copartitioned(stage) {
			if _, err := d.sharedFormat(ctx, stage); err != nil {
				return err
			}
		}
	}
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := d.probeBacklog(limited, recorded)
	slow := err != nil && limited.Err() != nil && ctx.Err() == nil
	if d.probing.Store(slow); slow {
		return nil
	}
	return err
}

// Probing reports whether the backlog of joined inputs is still being checked.
func (d *Detector) Probing() bool { return d.probing.Load() }

// FinishProbe does what [Detector.Probe] had no time for.
func (d *Detector) FinishProbe(ctx context.Context) error {
	d.cluster.Config.Logger.Info("immediate joins wait while the keys of their tables' backlogs are checked")
	recorded, err := d.progress.Metadata()
	if err == nil {
		err = d.probeBacklog(ctx, recorded)
	}
	d.probing.Store(err != nil)
	return err
}

// probeBacklog looks for misplaced keys in the inputs that are joined at once, before
// they are read. A task would otherwise commit that a record has no match, while the
// row waited in a partition that another task had yet to read. So a table's backlog
// is probed whole, however long that takes.
func (d *Detector) probeBacklog(ctx context.Context, recorded *plan.Metadata) error {
	var tps []admin.TopicPartition
	var tables []string
	stages := map[string]*graph.Stage{}
	for _, stage := range d.plan.Stages {
		for _, in := range stage.Inputs {
			if d.plan.Copartitioned(stage) && d.plan.Reshuffled[in.Topic] == 0 {
				stages[in.Topic] = stage
				if tps = append(tps, admin.Partitions(in.Topic, d.plan.TaskCounts[stage.ID])...); in.Table {
					tables = append(tables, in.Topic)
				}
			}
		}
	}
	firsts, firstsErr := d.cluster.Offsets(ctx, admin.LogStart, tps...)
	ends, endsErr := d.cluster.Offsets(ctx, admin.LogEnd, tps...)
	if err := admin.MostSevere(firstsErr, endsErr); err != nil {
		return err
	}
	probing, end := context.WithCancelCause(ctx)
	defer end(nil)
	var probes sync.WaitGroup
	turns := make(chan struct{}, probesAtOnce)
	for _, tp := range tps {
		if recorded.Ends != nil {
			ends[tp] = min(ends[tp], recorded.Ends[tp.String()])
		}
		from, to, probe := max(firsts[tp], d.progress.Position(progress.PositionName(tp)), d.probed[tp]), ends[tp], d.probeEnds
		if slices.Contains(tables, tp.Topic) {
			probe = d.probeAll
		}
		turns <- struct{}{}
		probes.Go(func() {
			if err := probe(probing, d.NewKeyCheck(stages[tp.Topic], tp), from, to); err != nil {
				end(err)
			}
			<-turns
		})
	}
	probes.Wait()
	cause := context.Cause(probing)
	switch key, found := errors.AsType[misplacedKey](cause); {
	case found:
		return d.Report(ctx, key.at.Origin(), key.offset, d.plan.Topics[key.at.Topic].Partitions)
	case admin.IsOutOfRange(cause):
		return admin.Retriable(cause)
	case cause == nil:
		d.probed = ends
	}
	return cause
}

func (d *Detector) probeAll(ctx context.Context, check *KeyCheck, from, to int64) error {
	return d.cluster.Scan(ctx, check.at, from, to, kgo.ReadUncommitted(), func(records []*kgo.Record) error {
		var q queue.Queue
		for q.Push(records); !q.Empty(); {
			e := q.Pop()
			if misplaced, err := check.Misplaced(ctx, &e); err != nil {
				return err
			} else if misplaced {
				return misplacedKey{check.at, e.Offset}
			}
		}
		return nil
	})
}

func (d *Detector) probeEnds(ctx context.Context, check *KeyCheck, from, to int64) error {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := d.probeAll(limited, check, from, min(from+probeOffsets, to))
	if err == nil {
		err = d.probeAll(limited, check, max(from+probeOffsets, to-probeOffsets), to)
	}
	if _, found := errors.AsType[misplacedKey](err); found || err == nil || ctx.Err() != nil {
		return err
	}
	d.cluster.Config.Logger.Warn("cannot check ahead that the keys of a joined stream are placed by murmur2, so each is checked as it is read", "topic", check.at.Topic, "partition", check.at.Partition, "cause", err)
	return nil
}
