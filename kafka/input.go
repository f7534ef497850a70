package kafka

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// An input is a partition that an active task reads.
type input struct {
	admin.TopicPartition
	r      *replica
	name   string // in the progress log
	origin uint32
	global bool

	queue     queue
	paused    bool
	fetched   int64     // the offset after the queue's last
	fetchedAt time.Time // when that last moved, or had no need to

	end       int64     // the highest known, which an open transaction may keep out of reach
	confirmed time.Time // when the broker last said so
	stop      int64     // where a bounded application does
	committed admin.CommittedOffset
	guard     *tombstoneGuard // nil unless it is a table

	// It has a decoder or, in a repartition topic, an unpacker.
	decoder  task.Decoder
	batch    []task.Encoded
	unpacker *task.Unpacker
	chunks   chunkReader

	copartitioned bool      // its keys have to be where murmur2 puts them
	handover      *handover // nil unless it has just come to be shuffled
}

const (
	// maxQueued is where fetching a partition pauses.
	maxQueued = 2 << 20

	// trustEnd is how long a partition's end is believed without the broker's word.
	trustEnd = 5 * time.Second
)

func (t *stageTask) resumeInputs(from *startPoint) error {
	r, s := t.r, t.r.s
	now := time.Now()
	for _, tp := range s.Reads(t.stage, r.Partition) {
		origin := tp.Origin()
		in := &input{
			TopicPartition: tp, r: r, origin: task.OriginID(origin.Topic, origin.Partition), global: t.stage.Global(),
			fetched: from.starts[tp], fetchedAt: now, end: from.ends[tp], confirmed: now, stop: math.MaxInt64, committed: from.committed[tp],
		}
		in.name, in.guard = s.InputName(tp, in.global, r.TaskID), from.guards[tp]
		if offset, ok := s.resumeOffset(in.name, tp, in.global, in.committed); ok {
			in.fetched = offset
		}
		saved, moved := s.progressLog.Get(in.name), false
		if len(saved) > 0 {
			if moved = saved[0] != in.fetched; moved {
				s.cfg.Logger.Warn("the group's offset has been moved, so records will be repeated or passed over", "topic", tp.Topic, "partition", tp.Partition, "from", saved[0], "to", in.fetched)
			}
			saved = saved[1:]
		}
		if i := slices.IndexFunc(s.NamedLinks, func(l plan.Link) bool { return l.Topic == tp.Topic }); i >= 0 {
			in.unpacker = &task.Unpacker{Format: s.NamedLinks[i].Format}
			if len(saved) > 0 && !moved {
				in.unpacker.Taken = int(saved[0])
			}
		} else {
			in.decoder = t.stage.Input(tp.Topic).NewDecoder(t.Task, origin.Partition, saved)
			if from.otherKeys[tp] {
				t.stage.Input(tp.Topic).Rows.Of(in.decoder).RefuseTombstones()
			}
			if s.cfg.Bounded {
				in.stop = from.metadata.Ends[tp.String()]
			}
		}
		if err := in.checkTruncation(); err != nil {
			return err
		}
		if err := in.skipTo(from.deleted[tp]); err != nil {
			return err
		}
		in.fetched = max(in.fetched, min(from.starts[tp], in.stop))
		if in.guard != nil {
			r.track(completeName(in.name), func(dst []int64) []int64 { return append(dst, in.guard.saved...) })
		}
		if in.copartitioned = s.Copartitioned(t.stage); !in.global && !t.stage.Ordered {
			in.resumeHandover()
		}
		t.inputs, r.inputs = append(t.inputs, in), append(r.inputs, in)
		r.track(in.name, func(dst []int64) []int64 {
			if dst = append(dst, in.position()); in.decoder != nil {
				dst = append(dst, in.decoder.Save()...)
			} else if in.unpacker.Taken > 0 {
				dst = append(dst, int64(in.unpacker.Taken))
			}
			return dst
		})
	}
	return nil
}

// skipTo deals with a log that starts at an offset.
func (in *input) skipTo(first int64) error {
	s := in.r.s
	switch first = min(first, in.stop); {
	case first <= in.fetched:
		return nil
	case in.unpacker != nil:
		return fmt.Errorf("offsets %d to %d of %v were deleted before they were read; nothing but the application may delete from a repartition topic: %s", in.fetched, first-1, in.TopicPartition, startOver)
	case !s.cfg.SkipGaps:
		return fmt.Errorf("input %q, partition %d: offsets %d to %d were deleted before they were read; raise the topic's retention, and set SkipGaps to go on without them", in.Topic, in.Partition, in.fetched, first-1)
	}
	s.cfg.Logger.Warn("skipping input that was deleted before it was read", "topic", in.Topic, "partition", in.Partition, "from", in.fetched, "to", first-1)
	s.update(func() { s.totals.Skipped += first - in.fetched })
	in.fetched, in.r.dirty = first, true
	return nil
}

func (in *input) fetchFrom(client *kgo.Client) {
	if in.fetched < in.stop {
		admin.Consume(client, in.TopicPartition, kgo.NewOffset().At(in.fetched))
	}
}

// position returns the offset of the next record to be processed.
func (in *input) position() int64 {
	if in.guard != nil && in.guard.held {
		return in.guard.from
	}
	if in.decoder != nil {
		if _, offset, ok := in.decoder.Next(); ok {
			return offset
		}
	}
	if len(in.chunks.ahead) > 0 {
		return in.chunks.ahead[0].Offset
	}
	if !in.queue.empty() {
		return in.queue.next()
	}
	return in.fetched
}

func (in *input) ended() bool { return in.position() >= in.stop }

// caughtUp reports whether the partition is known to have nothing more to read.
func (in *input) caughtUp(now time.Time) bool {
	return in.ended() || in.position() >= in.end && now.Sub(in.confirmed) < trustEnd
}

// receive queues what the loop has fetched.
func (s *session) receive(fetches kgo.Fetches) (err error) {
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if in := s.inputs[admin.TopicPartition{Topic: p.Topic, Partition: p.Partition}]; in != nil && err == nil {
			err = in.receive(s.consumer, p)
		}
	})
	return err
}

func (in *input) receive(client *kgo.Client, p kgo.FetchTopicPartition) error {
	if n := len(p.Records); n > 0 {
		// Offsets that were found to be empty are behind fetched already.
		records := p.Records[admin.IndexOf(p.Records, in.fetched):]
		if err := in.checkGaps(records); err != nil {
			return err
		}
		in.queue.push(records[:admin.IndexOf(records, in.stop)])
		in.fetched, in.fetchedAt = max(in.fetched, min(p.Records[n-1].Offset+1, in.stop)), time.Now()
		in.end, in.confirmed = max(in.end, p.HighWatermark), in.fetchedAt
		// After a lazy chunk comes its marker, and then most likely another.
		in.r.more, in.r.dirty = true, in.r.dirty || !in.chunks.lazy
	}
	if p.Err == nil || in.fetched >= in.stop {
		return nil
	}
	return in.recover(client, p.Err)
}

// recover deals with a failed fetch.
func (in *input) recover(client *kgo.Client, cause error) error {
	s := in.r.s
	switch {
	case admin.IsFatal(cause):
		return s.cfg.client.Explain("read topic "+in.Topic, cause)
	case errors.Is(cause, kerr.UnknownTopicID):
		return admin.Retriable(fmt.Errorf("topic %s has been deleted: %w", in.Topic, cause))
	case !admin.IsOutOfRange(cause):
		s.cfg.Logger.Warn("a fetch failed, and will be tried again", "topic", in.Topic, "partition", in.Partition, "cause", cause)
		return nil
	}
	e, err := s.listExtent(s.ctx, in.TopicPartition)
	switch {
	case err != nil:
		return err
	case e.starts[in.TopicPartition] <= in.fetched:
		return in.noteTruncation(e.ends[in.TopicPartition], cause)
	case e.deleted[in.TopicPartition] <= in.fetched:
		return admin.Retriable(fmt.Errorf("compaction has moved the start of %v: %w", in.TopicPartition, cause))
	}
	if err := in.skipTo(e.deleted[in.TopicPartition]); err != nil {
		return err
	}
	client.RemoveConsumePartitions(in.AsMap())
	in.fetchFrom(client)
	in.r.more = true
	return nil
}

// throttle pauses a partition whose task is not taking its records.
func (s *session) throttle(in *input) {
	full := in.fetched >= in.stop || in.queue.bytes > maxQueued || in.paused && in.queue.bytes > maxQueued/2
	switch {
	case in.global || full == in.paused:
	case full:
		s.consumer.PauseFetchPartitions(in.AsMap())
	default:
		s.consumer.ResumeFetchPartitions(in.AsMap())
	}
	in.paused = full
}
