package kafka

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// On a table with Topic.Key, a tombstone's key is right only if rows come with the
// computed keys. A task learns that from the rows that it reads, but its table may
// have others: from another partition, a savepoint, a takeover or the first release.

// sampledOffsets is how far a start looks back for such rows.
const sampledOffsets = 1 << 10

// sampleKeys finds the partitions of a start whose tombstones cannot be trusted.
func (r *replica) sampleKeys(from *start) error {
	s := r.s
	from.otherKeys = map[place]bool{}
	for _, t := range s.tableInputs() {
		if !t.ValueKeyed || !slices.Contains(r.stages, t.stage) {
			continue
		}
		for _, at := range s.reads(t.stage, r.partition) {
			if at.topic != t.Topic {
				continue
			}
			rows, err := r.sampleRows(at, from.starts[at], min(from.guards[at].from, from.ends[at]))
			if err == nil {
				from.otherKeys[at], err = s.haveOtherKeys(t, at, rows)
			}
			if displaced(err) {
				err = passing{err}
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
func (r *replica) sampleRows(at place, start, position int64) (rows []task.Encoded, _ error) {
	c := r.s.cluster
	// An aborted row shows its producer's keys as well as any, and is not waited for.
	gather := func(at place, from, to int64, onlyFirst bool) error {
		return c.scan(r.ctx, at, from, to, kgo.ReadUncommitted(), func(records []*kgo.Record) error {
			var q queue
			for q.push(records); !q.empty(); {
				if e := q.pop(); e.Value != nil {
					restoreTime(&e)
					if rows = append(rows, e); onlyFirst {
						return errFound
					}
				}
			}
			return nil
		})
	}
	if err := gather(at, max(start, position-sampledOffsets), position, false); err != nil || len(rows) > 0 {
		return rows, err
	}
	places := r.s.partitions(at.topic)
	starts, startsErr := c.mustList(r.ctx, logStart, places...)
	ends, endsErr := c.mustList(r.ctx, logEnd, places...)
	if err := worst(startsErr, endsErr); err != nil {
		return nil, err
	}
	for _, p := range slices.Concat(places[at.partition:], places[:at.partition]) {
		if err := gather(p, starts[p], ends[p], true); errors.Is(err, errFound) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (s *session) haveOtherKeys(t tableInput, at place, rows []task.Encoded) (_ bool, err error) {
	defer state.Recover(&err)
	return t.Rows.Of(t.NewDecoder(s.scratchTask(t.stage), at.origin().Partition, nil)).HaveOtherKeys(rows), nil
}
