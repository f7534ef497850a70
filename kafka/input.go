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
)

// An input is a partition that an active task reads.
type input struct {
	place
	r      *replica
	name   string // in the ledger
	origin uint32
	global bool

	queue   queue
	paused  bool
	fetched int64     // the offset after the queue's last
	fed     time.Time // when that last moved, or had no need to

	end       int64     // the highest known, which an open transaction may keep out of reach
	confirmed time.Time // when the broker last said so
	stop      int64     // where a bounded application does
	committed mark
	guard     *tombstoneGuard // nil unless it is a table

	// It has a decoder or, in a repartition topic, an unpacker.
	decoder  task.Decoder
	batch    []task.Encoded
	unpacker *task.Unpacker
	chunks   chunkReader

	mustMatch bool      // its keys have to be where murmur2 puts them
	handover  *handover // nil unless it has just come to be shuffled
}

const (
	// maxQueued is where fetching a partition pauses.
	maxQueued = 2 << 20

	// trustEnd is how long a partition's end is believed without the broker's word.
	trustEnd = 5 * time.Second
)

// inputName returns the ledger's name for a task's position in a partition.
func (l *layout) inputName(at place, global bool, reader slot) string {
	if global {
		return "copy/" + at.String() + "/" + reader.String()
	}
	return positionName(at)
}

func (p *part) resumeInputs(from *start) error {
	r, s := p.r, p.r.s
	now := time.Now()
	for _, at := range s.reads(p.stage, r.partition) {
		origin := at.origin()
		in := &input{
			place: at, r: r, origin: task.OriginID(origin.Topic, origin.Partition), global: p.stage.Global(),
			fetched: from.starts[at], fed: now, end: from.ends[at], confirmed: now, stop: math.MaxInt64, committed: from.marks[at],
		}
		in.name, in.guard = s.inputName(at, in.global, r.slot), from.guards[at]
		if offset, ok := s.resumeOffset(in.name, at, in.global, in.committed); ok {
			in.fetched = offset
		}
		saved, moved := s.ledger.get(in.name), false
		if len(saved) > 0 {
			if moved = saved[0] != in.fetched; moved {
				s.cfg.Logger.Warn("the group's offset has been moved, so records will be repeated or passed over", "topic", at.topic, "partition", at.partition, "from", saved[0], "to", in.fetched)
			}
			saved = saved[1:]
		}
		if i := slices.IndexFunc(s.links, func(l link) bool { return l.topic == at.topic }); i >= 0 {
			in.unpacker = &task.Unpacker{Format: s.links[i].format}
			if len(saved) > 0 && !moved {
				in.unpacker.Taken = int(saved[0])
			}
		} else {
			in.decoder = p.stage.Input(at.topic).NewDecoder(p.Task, origin.Partition, saved)
			if from.otherKeys[at] {
				p.stage.Input(at.topic).Rows.Of(in.decoder).RefuseTombstones()
			}
			if s.cfg.Bounded {
				in.stop = from.catalog.Ends[at.String()]
			}
		}
		if err := in.checkTruncation(); err != nil {
			return err
		}
		if err := in.skipTo(from.deleted[at]); err != nil {
			return err
		}
		in.fetched = max(in.fetched, min(from.starts[at], in.stop))
		if in.guard != nil {
			r.keep(completeName(in.name), func(dst []int64) []int64 { return append(dst, in.guard.saved...) })
		}
		if in.mustMatch = s.mustMatch(p.stage); !in.global && !p.stage.Ordered {
			in.resumeHandover()
		}
		p.inputs, r.inputs = append(p.inputs, in), append(r.inputs, in)
		r.keep(in.name, func(dst []int64) []int64 {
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
		return fmt.Errorf("offsets %d to %d of %v were deleted before they were read; nothing but the application may delete from a repartition topic: %s", in.fetched, first-1, in.place, startOver)
	case !s.cfg.SkipGaps:
		return fmt.Errorf("input %q, partition %d: offsets %d to %d were deleted before they were read; raise the topic's retention, and set SkipGaps to go on without them", in.topic, in.partition, in.fetched, first-1)
	}
	s.cfg.Logger.Warn("skipping input that was deleted before it was read", "topic", in.topic, "partition", in.partition, "from", in.fetched, "to", first-1)
	s.update(func() { s.tally.Skipped += first - in.fetched })
	in.fetched, in.r.stirred = first, true
	return nil
}

func (in *input) fetchFrom(client *kgo.Client) {
	if in.fetched < in.stop {
		consume(client, in.place, kgo.NewOffset().At(in.fetched))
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
		if in := s.inputs[place{p.Topic, p.Partition}]; in != nil && err == nil {
			err = in.receive(s.consumer, p)
		}
	})
	return err
}

func (in *input) receive(client *kgo.Client, p kgo.FetchTopicPartition) error {
	if n := len(p.Records); n > 0 {
		// Offsets that were found to be void are behind fetched already.
		records := p.Records[indexOf(p.Records, in.fetched):]
		if err := in.checkGaps(records); err != nil {
			return err
		}
		in.queue.push(records[:indexOf(records, in.stop)])
		in.fetched, in.fed = max(in.fetched, min(p.Records[n-1].Offset+1, in.stop)), time.Now()
		in.end, in.confirmed = max(in.end, p.HighWatermark), in.fed
		// After a lazy chunk comes its marker, and then most likely another.
		in.r.more, in.r.stirred = true, in.r.stirred || !in.chunks.lazy
	}
	if p.Err == nil || in.fetched >= in.stop {
		return nil
	}
	return in.recover(client, p.Err)
}

func indexOf(records []*kgo.Record, offset int64) int {
	i, _ := slices.BinarySearchFunc(records, offset, func(r *kgo.Record, offset int64) int { return int(max(min(r.Offset-offset, 1), -1)) })
	return i
}

// recover deals with a failed fetch.
func (in *input) recover(client *kgo.Client, cause error) error {
	s := in.r.s
	switch {
	case hopeless(cause):
		return s.cfg.explain("read topic "+in.topic, cause)
	case errors.Is(cause, kerr.UnknownTopicID):
		return passing{fmt.Errorf("topic %s has been deleted: %w", in.topic, cause)}
	case !displaced(cause):
		s.cfg.Logger.Warn("a fetch failed, and will be tried again", "topic", in.topic, "partition", in.partition, "cause", cause)
		return nil
	}
	e, err := s.listExtent(s.ctx, in.place)
	switch {
	case err != nil:
		return err
	case e.starts[in.place] <= in.fetched:
		return in.noteTruncation(e.ends[in.place], cause)
	case e.deleted[in.place] <= in.fetched:
		return passing{fmt.Errorf("compaction has moved the start of %v: %w", in.place, cause)}
	}
	if err := in.skipTo(e.deleted[in.place]); err != nil {
		return err
	}
	client.RemoveConsumePartitions(in.set())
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
		s.consumer.PauseFetchPartitions(in.set())
	default:
		s.consumer.ResumeFetchPartitions(in.set())
	}
	in.paused = full
}
