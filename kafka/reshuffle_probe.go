package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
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
	at     place
	offset int64
}

func (misplacedKey) Error() string { return "a key is in the wrong partition" }

// probe gives probeBacklog a short while. If that needs longer, the session starts
// meanwhile, and only the stages that depend on it wait.
func (s *session) probe(ctx context.Context, recorded *catalog) error {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := s.probeBacklog(limited, recorded)
	slow := err != nil && limited.Err() != nil && ctx.Err() == nil
	if s.probing.Store(slow); slow {
		return nil
	}
	return err
}

// finishProbe runs beside the loop.
func (s *session) finishProbe() error {
	if !s.probing.Load() {
		return nil
	}
	s.cfg.Logger.Info("immediate joins wait while the keys of their tables' backlogs are checked")
	recorded, err := document[catalog](s.ledger, catalogKey)
	if err == nil {
		err = s.probeBacklog(s.ctx, recorded)
	}
	if err != nil {
		return err
	}
	s.probing.Store(false)
	s.mail.post(func() error {
		for _, r := range s.working {
			r.woken.Store(true)
		}
		return nil
	})
	return nil
}

// probeBacklog looks for misplaced keys in the inputs that are joined at once, before
// they are read. A task would otherwise commit that a record has no match, while the
// row waited in a partition that another task had yet to read. So a table's backlog
// is probed whole, however long that takes.
func (s *session) probeBacklog(ctx context.Context, recorded *catalog) error {
	var places []place
	var tables []string
	for _, stage := range s.Stages {
		for _, in := range stage.Inputs {
			if s.mustMatch(stage) && s.found[in.Topic] == 0 {
				if places = append(places, partitionsOf(in.Topic, s.tasks[stage.ID])...); in.Table {
					tables = append(tables, in.Topic)
				}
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
		if recorded.Ends != nil {
			ends[at] = min(ends[at], recorded.Ends[at.String()])
		}
		from, to, probe := max(firsts[at], s.ledger.position(positionName(at)), s.probed[at]), ends[at], s.probeEnds
		if slices.Contains(tables, at.topic) {
			probe = s.probeAll
		}
		turns <- struct{}{}
		probes.Go(func() {
			if err := probe(probing, at, from, to); err != nil {
				end(err)
			}
			<-turns
		})
	}
	probes.Wait()
	cause := context.Cause(probing)
	switch key, found := errors.AsType[misplacedKey](cause); {
	case found:
		return s.reshuffleFor(ctx, key.at.origin(), key.offset, s.topics[key.at.topic].partitions)
	case displaced(cause):
		return passing{cause}
	case cause == nil:
		s.probed = ends
	}
	return cause
}

func (s *session) probeAll(ctx context.Context, at place, from, to int64) error {
	return s.cluster.scan(ctx, at, from, to, kgo.ReadUncommitted(), func(records []*kgo.Record) error {
		for _, r := range records {
			if !r.Attrs.IsControl() && misplaced(r.Key, at.partition, s.topics[at.topic].partitions) {
				return misplacedKey{at, r.Offset}
			}
		}
		return nil
	})
}

func (s *session) probeEnds(ctx context.Context, at place, from, to int64) error {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := s.probeAll(limited, at, from, min(from+probeOffsets, to))
	if err == nil {
		err = s.probeAll(limited, at, max(from+probeOffsets, to-probeOffsets), to)
	}
	if _, found := errors.AsType[misplacedKey](err); found || err == nil || ctx.Err() != nil {
		return err
	}
	s.cfg.Logger.Warn("cannot check ahead that the keys of a joined stream are placed by murmur2, so each is checked as it is read", "topic", at.topic, "partition", at.partition, "cause", err)
	return nil
}
