package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// probeOffsets is how much of each end of a partition's backlog is probed.
	probeOffsets = 1 << 13

	// probesAtOnce bounds the fetches, and probeTimeout the wait for one partition. Its
	// task checks each record in any case, so a broker that stalls need not hold up a start.
	probesAtOnce = 16
	probeTimeout = 3 * time.Second
)

// A misplacedKey is what a probe looks for.
type misplacedKey struct {
	at     place
	offset int64
}

func (misplacedKey) Error() string { return "a key is in the wrong partition" }

// probe looks for misplaced keys in the backlog of the inputs that are joined at once,
// before any task starts. A task would otherwise commit that a record has no match,
// while the row waited in a partition that another task had yet to read.
func (s *session) probe(ctx context.Context, recorded *catalog) error {
	var places []place
	for _, stage := range s.Stages {
		for _, in := range stage.Inputs {
			if s.mustMatch(stage) && s.found[in.Topic] == 0 {
				places = append(places, partitionsOf(in.Topic, s.tasks[stage.ID])...)
			}
		}
	}
	firsts, firstsErr := s.cluster.offsets(ctx, logStart, places...)
	ends, endsErr := s.cluster.offsets(ctx, logEnd, places...)
	if err := worst(firstsErr, endsErr); err != nil {
		return err
	}
	probing, end := context.WithCancelCause(ctx)
	defer end(nil)
	var probes sync.WaitGroup
	turns := make(chan struct{}, probesAtOnce)
	for _, at := range places {
		from, to := max(firsts[at], s.ledger.position(positionName(at))), ends[at]
		if recorded.Ends != nil {
			to = min(to, recorded.Ends[at.String()])
		}
		turns <- struct{}{}
		probes.Go(func() {
			if err := s.probePartition(probing, at, from, to); err != nil {
				end(err)
			}
			<-turns
		})
	}
	probes.Wait()
	cause := context.Cause(probing)
	if key, ok := errors.AsType[misplacedKey](cause); ok {
		return s.reshuffleFor(ctx, key.at.origin(), key.offset, s.topics[key.at.topic].partitions)
	}
	if cause != nil && ctx.Err() == nil {
		s.cfg.Logger.Warn("cannot check ahead that the keys of joined inputs are placed by murmur2, so each is checked as it is read", "cause", cause)
	}
	return context.Cause(ctx)
}

func (s *session) probePartition(ctx context.Context, at place, from, to int64) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	check := func(records []*kgo.Record) error {
		for _, r := range records {
			if !r.Attrs.IsControl() && misplaced(r.Key, at.partition, s.topics[at.topic].partitions) {
				return misplacedKey{at, r.Offset}
			}
		}
		return nil
	}
	if err := s.cluster.scan(ctx, at, from, min(from+probeOffsets, to), kgo.ReadUncommitted(), check); err != nil {
		return err
	}
	return s.cluster.scan(ctx, at, max(from+probeOffsets, to-probeOffsets), to, kgo.ReadUncommitted(), check)
}
