package kafka

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// On a table with Topic.Key, a tombstone's key is right only if rows come with the
// computed keys. A task learns that from the rows that it reads, but its table may
// have others: from another partition, a savepoint, a takeover or the first release.

// sampledOffsets is how far a start looks back for such rows.
const sampledOffsets = 1 << 10

// sampleKeys finds the partitions of a start point whose tombstones cannot be trusted.
func (r *replica) sampleKeys(from *startPoint) error {
	s := r.s
	from.otherKeys = map[admin.TopicPartition]bool{}
	for _, t := range s.TableInputs() {
		if !t.ValueKeyed || !slices.Contains(r.Stages, t.Stage) {
			continue
		}
		for _, tp := range s.Reads(t.Stage, r.Partition) {
			if tp.Topic != t.Topic {
				continue
			}
			rows, err := r.sampleRows(tp, from.starts[tp], min(from.guards[tp].from, from.ends[tp]))
			if err == nil {
				from.otherKeys[tp], err = s.haveOtherKeys(t, tp, rows)
			}
			if admin.IsOutOfRange(err) {
				err = admin.Retriable(err)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// sampleRows returns the rows just before a position or, if there are none, the
// first row of that partition or of another.
func (r *replica) sampleRows(tp admin.TopicPartition, start, position int64) (rows []task.Encoded, _ error) {
	c := r.s.cluster
	// An aborted row shows its producer's keys as well as any, and is not waited for.
	gather := func(tp admin.TopicPartition, from, to int64, onlyFirst bool) error {
		return c.Scan(r.ctx, tp, from, to, kgo.ReadUncommitted(), func(records []*kgo.Record) error {
			var q queue
			for q.push(records); !q.empty(); {
				if e := q.pop(); e.Value != nil {
					restoreTime(&e)
					if rows = append(rows, e); onlyFirst {
						return admin.ErrFound
					}
				}
			}
			return nil
		})
	}
	if err := gather(tp, max(start, position-sampledOffsets), position, false); err != nil || len(rows) > 0 {
		return rows, err
	}
	tps := r.s.Partitions(tp.Topic)
	starts, startsErr := c.AwaitOffsets(r.ctx, admin.LogStart, tps...)
	ends, endsErr := c.AwaitOffsets(r.ctx, admin.LogEnd, tps...)
	if err := admin.MostSevere(startsErr, endsErr); err != nil {
		return nil, err
	}
	for _, other := range slices.Concat(tps[tp.Partition:], tps[:tp.Partition]) {
		if err := gather(other, starts[other], ends[other], true); errors.Is(err, admin.ErrFound) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (s *session) haveOtherKeys(t plan.TableInput, tp admin.TopicPartition, rows []task.Encoded) (_ bool, err error) {
	defer state.Recover(&err)
	return t.Rows.Of(t.NewDecoder(s.scratchTask(t.Stage), tp.Origin().Partition, nil)).HaveOtherKeys(rows), nil
}
