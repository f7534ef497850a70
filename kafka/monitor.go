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
)

// How often the monitor asks for the ends of the inputs, and does its slower rounds.
const (
	endsEvery   = 500 * time.Millisecond
	roundsEvery = 3 * time.Second
)

// monitor asks the brokers what fetching alone would not show.
func (s *session) monitor() error {
	watcher := job.Watcher{Logger: s.cfg.Logger, StallAfter: s.cfg.StallAfter}
	rounded, purged := time.Now(), time.Now()
	warned := map[place]int64{} // the offsets at which partitions were said to be held up
	for sleep(s.ctx, endsEvery) {
		ctx, cancel := context.WithTimeout(s.ctx, trustEnd)
		s.refreshEnds(ctx, warned)
		if time.Since(purged) > s.cfg.CheckpointEvery {
			purged = time.Now()
			s.purge(ctx)
		}
		if time.Since(rounded) > roundsEvery {
			rounded = time.Now()
			s.checkTopics(ctx)
			s.mail.post(s.tidy)
			watcher.Watch(s.Plan, job.StatusOf(s.Plan, s.tasks, s.taskReports(), rounded))
			// An instance that was only paused may have begun a transaction since it was left out.
			if as, _ := s.group.current(); as != nil && slices.Contains(as.mine.Active, 0) {
				_ = s.fence()
			}
		}
		cancel()
	}
	return nil
}

// refreshEnds tells the tasks where their inputs end. A partition whose fetches
// have stalled must not pass for one that is caught up.
func (s *session) refreshEnds(ctx context.Context, warned map[place]int64) {
	var places []place
	starved := map[place]inputView{}
	for _, r := range s.all() {
		for _, in := range r.look().inputs {
			if places = append(places, in.place); in.starved > stallProbe {
				starved[in.place] = in
			}
		}
	}
	voids := s.findVoids(ctx, starved, warned)
	asked := time.Now()
	ends, _ := s.cluster.offsets(ctx, logEnd, places...)
	s.mail.post(func() error {
		for _, r := range s.working {
			for _, in := range r.inputs {
				if end, ok := ends[in.place]; ok {
					if in.fetched >= min(in.end, in.stop) || in.paused {
						in.fed = asked
					}
					in.end, in.confirmed = max(in.end, end), asked
					in.noteEnd(end, asked)
				}
				if void, ok := voids[in.place]; ok && void[0] == in.fetched && void[1] > void[0] {
					if err := in.checkGap(void[0], void[1]); err != nil {
						return err
					}
					in.fetched, r.stirred = min(void[1], in.stop), true
				}
			}
			r.more = true
		}
		return nil
	})
}

// findVoids finds out why partitions have a lag and nothing to process. It returns the
// ranges of offsets in which there is nothing to come.
func (s *session) findVoids(ctx context.Context, starved map[place]inputView, warned map[place]int64) (voids map[place][2]int64) {
	voids = map[place][2]int64{}
	stable, _ := s.cluster.offsets(ctx, stableEnd, slices.Collect(maps.Keys(starved))...)
	for at, in := range starved {
		var why error
		if end, ok := stable[at]; ok && end <= in.fetched {
			why = errors.New("a transaction is open there; wait for its producer or its time-out, or find it with kafka-transactions.sh")
		} else if records, next, err := s.cluster.fetch(ctx, at, in.fetched, kgo.ReadCommitted(), probeBytes); len(records) == 0 {
			voids[at], why = [2]int64{in.fetched, next}, err
		}
		if why == nil || in.starved < s.cfg.StallAfter {
			continue
		}
		if offset, ok := warned[at]; !ok || offset != in.fetched {
			warned[at] = in.fetched
			s.cfg.Logger.Warn("a partition cannot be read beyond an offset", "topic", at.topic, "partition", at.partition, "offset", in.fetched, "cause", why)
		}
	}
	return voids
}

// tidy does the loop's share of the slower rounds.
func (s *session) tidy() error {
	s.sweep()
	return s.each(s.working, func(r *replica) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.parts == nil || r.ran {
			return nil
		}
		return r.saveIfDue()
	})
}

// purge deletes what has been consumed from this instance's repartition topics.
func (s *session) purge(ctx context.Context) {
	var offsets kadm.Offsets
	for _, r := range s.all() {
		for _, in := range r.look().inputs {
			if position := s.ledger.position(positionName(in.place)); in.internal && position > r.purged[in.place] {
				offsets.AddOffset(in.topic, in.partition, position, -1)
				r.purged[in.place] = position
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
		s.cfg.Logger.Warn("cannot purge a repartition topic, which grows until that succeeds", "cause", s.cfg.explain("delete records", err))
	}
}

// checkTopics ends the session if a topic has gained partitions, or has been deleted
// or replaced. The next one lays the tasks out anew, or says why it cannot.
func (s *session) checkTopics(ctx context.Context) {
	now, err := s.cluster.expect(ctx, slices.Sorted(maps.Keys(s.topics))...)
	if err != nil || ctx.Err() != nil {
		return
	}
	var grown error
	for name, before := range s.topics {
		switch topic := now[name]; {
		case topic.id != before.id:
			// What is not committed may have been read from the new one.
			s.fail(passing{fmt.Errorf("topic %s has been deleted or replaced", name)})
			return
		case topic.partitions > before.partitions:
			grown = passing{fmt.Errorf("topic %s has gone from %d to %d partitions", name, before.partitions, topic.partitions)}
		}
	}
	if grown != nil {
		s.mail.post(func() error { return cmp.Or(s.commit(), grown) })
	}
}
