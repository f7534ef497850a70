package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// How often the monitor asks for the ends of the inputs, and does its maintenance.
const (
	endsEvery     = 500 * time.Millisecond
	maintainEvery = 3 * time.Second
)

// monitor asks the brokers what fetching alone would not show.
func (s *session) monitor() error {
	watcher := job.Watcher{Logger: s.cfg.Logger, StallAfter: s.cfg.StallAfter}
	maintained, purged := time.Now(), time.Now()
	warned := map[admin.TopicPartition]int64{} // the offsets at which partitions were said to be held up
	for admin.Sleep(s.ctx, endsEvery) {
		ctx, cancel := context.WithTimeout(s.ctx, trustEnd)
		s.refreshEnds(ctx, warned)
		if time.Since(purged) > s.cfg.CheckpointEvery {
			purged = time.Now()
			s.purge(ctx)
		}
		if time.Since(maintained) > maintainEvery {
			maintained = time.Now()
			s.checkTopics(ctx)
			s.mail.post(s.maintain)
			watcher.Watch(s.Plan, job.StatusOf(s.Plan, s.TaskCounts, s.taskReports(), maintained))
			// An instance that was only paused may have begun a transaction since it was left out.
			if as, _ := s.group.current(); as != nil && slices.Contains(as.Own.Active, 0) {
				_ = s.fence()
			}
		}
		cancel()
	}
	return nil
}

// refreshEnds tells the tasks where their inputs end. A partition whose fetches
// have stalled must not pass for one that is caught up.
func (s *session) refreshEnds(ctx context.Context, warned map[admin.TopicPartition]int64) {
	var tps []admin.TopicPartition
	stalled := map[admin.TopicPartition]inputView{}
	for _, r := range s.all() {
		for _, in := range r.currentView().inputs {
			if tps = append(tps, in.TopicPartition); in.stalled > admin.StallProbe {
				stalled[in.TopicPartition] = in
			}
		}
	}
	empty := s.findEmptyRanges(ctx, stalled, warned)
	asked := time.Now()
	ends, _ := s.cluster.Offsets(ctx, admin.LogEnd, tps...)
	s.mail.post(func() error {
		for _, r := range s.working {
			for _, in := range r.inputs {
				if end, ok := ends[in.TopicPartition]; ok {
					if in.fetched >= min(in.end, in.stop) || in.paused {
						in.fetchedAt = asked
					}
					in.end, in.confirmed = max(in.end, end), asked
					in.noteEnd(end, asked)
				}
				if gap, ok := empty[in.TopicPartition]; ok && gap[0] == in.fetched && gap[1] > gap[0] {
					if err := in.checkGap(gap[0], gap[1]); err != nil {
						return err
					}
					in.fetched, r.dirty = min(gap[1], in.stop), true
				}
			}
			r.more = true
		}
		return nil
	})
}

// findEmptyRanges finds out why partitions have a lag and nothing to process. It returns the
// ranges of offsets in which there is nothing to come.
func (s *session) findEmptyRanges(ctx context.Context, stalled map[admin.TopicPartition]inputView, warned map[admin.TopicPartition]int64) (empty map[admin.TopicPartition][2]int64) {
	empty = map[admin.TopicPartition][2]int64{}
	stable, _ := s.cluster.Offsets(ctx, admin.LastStable, slices.Collect(maps.Keys(stalled))...)
	for tp, in := range stalled {
		var why error
		if end, ok := stable[tp]; ok && end <= in.fetched {
			why = errors.New("a transaction is open there; wait for its producer or its time-out, or find it with kafka-transactions.sh")
		} else if records, next, err := s.cluster.Fetch(ctx, tp, in.fetched, kgo.ReadCommitted(), admin.ProbeBytes); len(records) == 0 {
			empty[tp], why = [2]int64{in.fetched, next}, err
		}
		if why == nil || in.stalled < s.cfg.StallAfter {
			continue
		}
		if offset, ok := warned[tp]; !ok || offset != in.fetched {
			warned[tp] = in.fetched
			s.cfg.Logger.Warn("a partition cannot be read beyond an offset", "topic", tp.Topic, "partition", tp.Partition, "offset", in.fetched, "cause", why)
		}
	}
	return empty
}

// maintain does the loop's share of the maintenance.
func (s *session) maintain() error {
	s.deleteExpired()
	return s.each(s.working, func(r *replica) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.tasks == nil || r.ran {
			return nil
		}
		return r.saveIfDue()
	})
}

// purge deletes what has been consumed from this instance's repartition topics.
func (s *session) purge(ctx context.Context) {
	var offsets kadm.Offsets
	for _, r := range s.all() {
		for _, in := range r.currentView().inputs {
			if position := s.progressLog.Position(progress.PositionName(in.TopicPartition)); in.internal && position > r.purged[in.TopicPartition] {
				offsets.AddOffset(in.Topic, in.Partition, position, -1)
				r.purged[in.TopicPartition] = position
			}
		}
	}
	if len(offsets) == 0 {
		return
	}
	deleted, err := s.cluster.DeleteRecords(ctx, offsets)
	if err == nil {
		err = deleted.Error()
	}
	if err != nil && s.ctx.Err() == nil {
		s.cfg.Logger.Warn("cannot purge a repartition topic, which grows until that succeeds", "cause", s.cfg.client.Explain("delete records", err))
	}
}

// checkTopics ends the session if a topic has gained partitions, or has been deleted
// or replaced. The next one plans the tasks anew, or says why it cannot.
func (s *session) checkTopics(ctx context.Context) {
	now, err := s.cluster.DescribeExpected(ctx, slices.Sorted(maps.Keys(s.Topics))...)
	if err != nil || ctx.Err() != nil {
		return
	}
	var grown error
	for name, before := range s.Topics {
		switch topic := now[name]; {
		case topic.ID != before.ID:
			// What is not committed may have been read from the new one.
			s.fail(admin.Retriable(fmt.Errorf("topic %s has been deleted or replaced", name)))
			return
		case topic.Partitions > before.Partitions:
			grown = admin.Retriable(fmt.Errorf("topic %s has gone from %d to %d partitions", name, before.Partitions, topic.Partitions))
		}
	}
	if grown != nil {
		s.mail.post(func() error { return cmp.Or(s.commit(), grown) })
	}
}
