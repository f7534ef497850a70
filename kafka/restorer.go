package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/changelog"
)

// A restorer applies changelogs to the replicas that are not active, on a
// goroutine of its own, so that the active ones go on meanwhile.
type restorer struct {
	cfg        *admin.Config
	client     *kgo.Client
	mail       mailbox
	changelogs map[admin.TopicPartition]*changelogPartition
	key, value []byte
}

func newRestorer(cfg *admin.Config) (*restorer, error) {
	client, err := cfg.NewConsumer(kgo.FetchMaxBytes(8<<20), kgo.FetchMaxPartitionBytes(2<<20))
	if err != nil {
		return nil, err
	}
	return &restorer{cfg: cfg, client: client, changelogs: map[admin.TopicPartition]*changelogPartition{}}, nil
}

func (r *replica) follow() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.following = true
	rs := r.s.restorer
	rs.mail.post(func() error {
		for _, c := range r.changelogs {
			rs.changelogs[c.TopicPartition] = c
			admin.Consume(rs.client, c.TopicPartition, kgo.NewOffset().At(c.next.Load()))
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
			delete(rs.changelogs, c.TopicPartition)
			rs.client.RemoveConsumePartitions(c.AsMap())
		}
		return nil
	})
}

func (rs *restorer) run(ctx context.Context) error {
	for ctx.Err() == nil {
		err := rs.mail.drain()
		rs.mail.poll(ctx, rs.client, time.Now().Add(time.Minute)).EachPartition(func(p kgo.FetchTopicPartition) {
			if c := rs.changelogs[admin.TopicPartition{Topic: p.Topic, Partition: p.Partition}]; c != nil && err == nil {
				err = rs.apply(c, p)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (rs *restorer) apply(c *changelogPartition, p kgo.FetchTopicPartition) error {
	r := c.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.following {
		return nil
	}
	if admin.IsOutOfRange(p.Err) {
		err := fmt.Errorf("changelog %v no longer has offset %d: %w", c.TopicPartition, c.next.Load(), p.Err)
		if _, diverged := errors.AsType[*kgo.ErrDataLoss](p.Err); diverged {
			return r.invalidate(err)
		}
		return admin.Retriable(err) // The next session decides whether the checkpoint is of use.
	}
	if admin.IsFatal(p.Err) {
		return rs.cfg.Explain("read topic "+p.Topic, p.Err)
	}
	to := r.task(c.Stage)
	targets := []state.Backend{to.backend}
	if !r.s.backends.OnDisk() {
		targets = append(targets, to.State.Loader())
	}
	rows := 0
	for _, record := range p.Records {
		if record.Attrs.IsControl() || record.Offset < c.next.Load() {
			continue
		}
		value, whole := c.parts.Take(record)
		if !whole {
			continue
		}
		if err := rs.write(c, record, value, targets); err != nil {
			r.invalid = true // It is half applied.
			return fmt.Errorf("changelog %v, offset %d: %w", c.TopicPartition, record.Offset, err)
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
	r.s.update(func() { r.s.totals.Replayed += int64(rows) })
	select {
	case r.moved <- struct{}{}:
	default:
	}
	return r.saveIfDue()
}

func (rs *restorer) write(c *changelogPartition, record *kgo.Record, value []byte, targets []state.Backend) (err error) {
	if rs.key, rs.value, err = c.format.Decode(record, value, rs.key[:0], rs.value[:0]); err != nil {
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
		if offset, broken := c.parts.Broken(); broken {
			return fmt.Errorf("changelog %v, offset %d: a large row lacks some of its parts; nothing but the application may write to a changelog, or delete from it: %s", c.TopicPartition, offset, startOver)
		}
		c.parts = changelog.Assembler{}
	}
	return nil
}
