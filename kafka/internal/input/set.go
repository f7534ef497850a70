// Package input reads the partitions of active tasks: it fetches their records, keeps
// their positions, and refuses to go on where records have been lost.
package input

import (
	"math"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/commit"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/reshuffle"
	"github.com/millrace-streams/millrace/kafka/internal/routine"
	"github.com/millrace-streams/millrace/kafka/internal/table"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// An Env is what the inputs of a session need.
type Env struct {
	*app.Env
	Session    *routine.Group
	Producer   *txn.Producer
	Reshuffles *reshuffle.Detector
}

// A Set is the partitions that one active task reads.
type Set struct {
	env        *Env
	owner      *app.Task
	partitions []*Partition
	global     *globalReader  // nil if it joins no global table
	loading    []*source.Task // the global tables of bound sources that have yet to catch up
}

// NewSet returns a set with no partitions yet.
func NewSet(env *Env, owner *app.Task) *Set { return &Set{env: env, owner: owner} }

// AddStage resumes a stage's partitions at their last commit, and returns their reader.
// flush passes what the stage has made on to the rest of the task. sources may be nil.
func (s *Set) AddStage(stage *graph.Stage, t *task.Task, sources *source.Task, flush func() error, from *app.Start, tables *table.Checks) (*Reader, error) {
	reader := &Reader{set: s, task: t, stage: stage, flush: flush, sources: sources}
	if sources != nil && stage.Global() {
		s.loading = append(s.loading, sources)
	}
	for _, tp := range s.env.Plan.Reads(stage, s.owner.Partition) {
		in, err := reader.resume(tp, from, tables)
		if err != nil {
			return nil, err
		}
		reader.inputs, s.partitions = append(reader.inputs, in), append(s.partitions, in)
	}
	reader.quiet, reader.loads = make([]bool, len(reader.inputs)), t.Pace.Quota(firstLoad, task.BatchSize)
	return reader, nil
}

func (r *Reader) resume(tp admin.TopicPartition, from *app.Start, tables *table.Checks) (*Partition, error) {
	s, owner, origin, now := r.set.env, r.set.owner, tp.Origin(), time.Now()
	in := &Partition{
		TopicPartition: tp, env: s, owner: owner, origin: task.OriginID(origin.Topic, origin.Partition), global: r.stage.Global(),
		fetched: from.Starts[tp], fetchedAt: now, end: from.Ends[tp], confirmed: now, stop: math.MaxInt64, guard: tables.Guards[tp],
	}
	in.name = s.Plan.InputName(tp, in.global, owner.TaskID)
	if offset, ok := s.ResumeOffset(in.name, tp, in.global, from.Committed[tp]); ok {
		in.fetched = offset
	}
	saved, moved := s.Progress.Get(in.name), false
	if len(saved) > 0 {
		if moved = saved[0] != in.fetched; moved {
			s.Logger.Warn("the group's offset has been moved, so records will be repeated or passed over", "topic", tp.Topic, "partition", tp.Partition, "from", saved[0], "to", in.fetched)
		}
		saved = saved[1:]
	}
	if i := slices.IndexFunc(s.Plan.NamedLinks, func(l plan.Link) bool { return l.Topic == tp.Topic }); i >= 0 {
		in.unpacker = &task.Unpacker{Format: s.Plan.NamedLinks[i].Format}
		if len(saved) > 0 && !moved {
			in.unpacker.Taken = int(saved[0])
		}
	} else {
		in.decoder = r.stage.Input(tp.Topic).NewDecoder(r.task, origin.Partition, saved)
		if tables.OtherKeys[tp] {
			r.stage.Input(tp.Topic).Rows.Of(in.decoder).RefuseTombstones()
		}
		if s.Settings.Bounded {
			in.stop = from.Metadata.Ends[tp.String()]
		}
	}
	if err := in.checkTruncation(); err != nil {
		return nil, err
	}
	if err := in.skipTo(from.Deleted[tp]); err != nil {
		return nil, err
	}
	in.fetched = max(in.fetched, min(from.Starts[tp], in.stop))
	if in.guard != nil {
		owner.Fields.Track(progress.CompleteName(in.name), func(dst []int64) []int64 { return append(dst, in.guard.Saved...) })
	}
	if s.Plan.Copartitioned(r.stage) {
		in.keyCheck = s.Reshuffles.NewKeyCheck(r.stage, tp)
	}
	if !in.global && !r.stage.Ordered {
		in.resumeHandover(r.stage)
	}
	owner.Fields.Track(in.name, func(dst []int64) []int64 {
		if dst = append(dst, in.position()); in.decoder != nil {
			dst = append(dst, in.decoder.Save()...)
		} else if in.unpacker.Taken > 0 {
			dst = append(dst, int64(in.unpacker.Taken))
		}
		return dst
	})
	return in, nil
}

// AddOffsets adds the positions that the group keeps, with the token of a commit.
func (s *Set) AddOffsets(offsets commit.Offsets, token string) {
	for _, in := range s.partitions {
		if !in.global {
			offsets[in.TopicPartition] = admin.CommittedOffset{Offset: in.position(), Token: token}
		}
	}
	for _, tp := range s.env.Plan.Fences(s.owner.Subtopology) {
		offsets[tp] = admin.CommittedOffset{Token: token}
	}
}

// Confirm takes what the brokers said when they were asked: where partitions end, and
// the ranges of offsets that have nothing in them.
func (s *Set) Confirm(ends map[admin.TopicPartition]int64, empty map[admin.TopicPartition][2]int64, asked time.Time) error {
	for _, in := range s.partitions {
		if end, ok := ends[in.TopicPartition]; ok {
			if in.fetched >= min(in.end, in.stop) || in.paused {
				in.fetchedAt = asked
			}
			in.end, in.confirmed = max(in.end, end), asked
			if in.guard != nil && in.guard.NoteEnd(s.env.Plan.Topics[in.Topic], in.position(), end, asked) {
				s.owner.Dirty = true
			}
		}
		if gap, ok := empty[in.TopicPartition]; ok && gap[0] == in.fetched && gap[1] > gap[0] {
			if err := in.checkGap(gap[0], gap[1]); err != nil {
				return err
			}
			in.fetched, s.owner.Dirty = min(gap[1], in.stop), true
		}
	}
	s.owner.More = true
	return nil
}

// Original finds a record of the batch in hand, for a dead letter.
func (s *Set) Original(m *task.Meta) (key, value string, ok bool) {
	for _, in := range s.partitions {
		if in.origin != m.Origin {
			continue
		}
		if i := slices.IndexFunc(in.batch, func(e task.Encoded) bool { return e.Offset == m.Offset }); i >= 0 {
			return string(in.batch[i].Key), string(in.batch[i].Value), true
		}
	}
	return "", "", false
}
