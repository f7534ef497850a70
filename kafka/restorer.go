package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/state"
)

// A restorer applies changelogs to the replicas that are not active, on a
// goroutine of its own, so that the active ones go on meanwhile.
type restorer struct {
	cfg        *Config
	client     *kgo.Client
	mail       mailbox
	changelogs map[place]*changelog
	key, value []byte
}

func newRestorer(cfg *Config) (*restorer, error) {
	client, err := cfg.newConsumer(kgo.FetchMaxBytes(8<<20), kgo.FetchMaxPartitionBytes(2<<20))
	if err != nil {
		return nil, err
	}
	return &restorer{cfg: cfg, client: client, changelogs: map[place]*changelog{}}, nil
}

func (r *replica) follow() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.following = true
	rs := r.s.restorer
	rs.mail.post(func() error {
		for _, c := range r.changelogs {
			rs.changelogs[c.place] = c
			consume(rs.client, c.place, kgo.NewOffset().At(c.next.Load()))
		}
		return nil
	})
}

func (r *replica) unfollow() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.following {
		return
	}
	r.following = false
	rs := r.s.restorer
	rs.mail.post(func() error {
		for _, c := range r.changelogs {
			delete(rs.changelogs, c.place)
			rs.client.RemoveConsumePartitions(c.set())
		}
		return nil
	})
}

func (rs *restorer) run(ctx context.Context) error {
	for ctx.Err() == nil {
		err := rs.mail.open()
		rs.mail.poll(ctx, rs.client, time.Now().Add(time.Minute)).EachPartition(func(p kgo.FetchTopicPartition) {
			if c := rs.changelogs[place{p.Topic, p.Partition}]; c != nil && err == nil {
				err = rs.apply(c, p)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// displaced reports whether a fetch failed because its offset is no longer in the log.
func displaced(err error) bool {
	_, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	return truncated || errors.Is(err, kerr.OffsetOutOfRange) || errors.Is(err, kerr.UnknownTopicID)
}

func (rs *restorer) apply(c *changelog, p kgo.FetchTopicPartition) error {
	r := c.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.following {
		return nil
	}
	if displaced(p.Err) {
		err := fmt.Errorf("changelog %v no longer has offset %d: %w", c.place, c.next.Load(), p.Err)
		if _, diverged := errors.AsType[*kgo.ErrDataLoss](p.Err); diverged {
			return r.spoil(err)
		}
		return passing{err} // The next session decides whether the checkpoint is of use.
	}
	if hopeless(p.Err) {
		return rs.cfg.explain("read topic "+p.Topic, p.Err)
	}
	to := r.part(c.stage)
	targets := []state.Backend{to.backend}
	if r.s.lsm == nil {
		targets = append(targets, to.State.Loader())
	}
	rows := 0
	for _, record := range p.Records {
		if record.Attrs.IsControl() || record.Offset < c.next.Load() {
			continue
		}
		value, whole := c.parts.take(record)
		if !whole {
			continue
		}
		if err := rs.write(c, record, value, targets); err != nil {
			r.spoilt = true // It is half applied.
			return fmt.Errorf("changelog %v, offset %d: %w", c.place, record.Offset, err)
		}
		rows++
		r.unsaved += int64(len(rs.key) + len(rs.value))
	}
	if n := len(p.Records); n > 0 {
		c.next.Store(max(c.next.Load(), p.Records[n-1].Offset+1))
	}
	if r.outdated = r.outdated || rows > 0 && len(targets) == 1; !r.promoted() {
		to.State.Replayed(rows)
	}
	r.s.update(func() { r.s.tally.Replayed += int64(rows) })
	select {
	case r.moved <- struct{}{}:
	default:
	}
	return r.saveIfDue()
}

func (rs *restorer) write(c *changelog, record *kgo.Record, value []byte, targets []state.Backend) (err error) {
	if rs.key, rs.value, err = c.keys.row(record, value, rs.key[:0], rs.value[:0]); err != nil {
		return err
	}
	for _, to := range targets {
		if value == nil {
			err = to.Delete(rs.key)
		} else {
			err = to.Set(rs.key, rs.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkParts refuses a row that is still incomplete at the end of its changelog.
func (r *replica) checkParts() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.changelogs {
		if offset, broken := c.parts.broken(); broken {
			return fmt.Errorf("changelog %v, offset %d: a large row lacks some of its parts; nothing but the application may write to a changelog, or delete from it: %s", c.place, offset, startOver)
		}
		c.parts = assembler{}
	}
	return nil
}
