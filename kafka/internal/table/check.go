package table

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/queue"
)

// Checks are what a task has to know of its tables before it reads on.
type Checks struct {
	Guards          map[admin.TopicPartition]*Guard
	Reconciliations []*Reconciliation
	OtherKeys       map[admin.TopicPartition]bool // its rows do not come with the keys that Topic.Key computes
}

type checker struct {
	*app.Env
	Checks
	ctx  context.Context
	id   plan.TaskID
	from *app.Start
}

// Check looks at the tables of a task that is about to start.
func Check(ctx context.Context, env *app.Env, id plan.TaskID, from *app.Start) (*Checks, error) {
	c := &checker{env, Checks{Guards: map[admin.TopicPartition]*Guard{}, OtherKeys: map[admin.TopicPartition]bool{}}, ctx, id, from}
	if err := c.guardTables(); err != nil {
		return nil, err
	}
	return &c.Checks, c.sampleKeys()
}

// On a table with Topic.Key, a tombstone's key is right only if rows come with the
// computed keys. A task learns that from the rows that it reads, but its table may
// have others: from another partition, a savepoint, a takeover or the first release.

// sampledOffsets is how far a start looks back for such rows.
const sampledOffsets = 1 << 10

// sampleKeys finds the partitions whose tombstones cannot be trusted.
func (c *checker) sampleKeys() error {
	for _, t := range c.Plan.TableInputs() {
		if !t.ValueKeyed || !slices.Contains(c.id.Stages, t.Stage) {
			continue
		}
		for _, tp := range c.Plan.Reads(t.Stage, c.id.Partition) {
			if tp.Topic != t.Topic {
				continue
			}
			rows, err := c.sampleRows(tp, c.from.Starts[tp], min(c.Guards[tp].From, c.from.Ends[tp]))
			if err == nil {
				c.OtherKeys[tp], err = c.haveOtherKeys(t, tp, rows)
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
func (c *checker) sampleRows(tp admin.TopicPartition, start, position int64) (rows []task.Encoded, _ error) {
	// An aborted row shows its producer's keys as well as any, and is not waited for.
	gather := func(tp admin.TopicPartition, from, to int64, onlyFirst bool) error {
		return c.Cluster.Scan(c.ctx, tp, from, to, kgo.ReadUncommitted(), func(records []*kgo.Record) error {
			var q queue.Queue
			for q.Push(records); !q.Empty(); {
				if e := q.Pop(); e.Value != nil {
					admin.RestoreTime(&e)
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
	tps := c.Plan.Partitions(tp.Topic)
	starts, ends, err := c.Cluster.AwaitRange(c.ctx, tps...)
	if err != nil {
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

func (c *checker) haveOtherKeys(t plan.TableInput, tp admin.TopicPartition, rows []task.Encoded) (_ bool, err error) {
	defer state.Recover(&err)
	return t.Rows.Of(t.NewDecoder(ScratchTask(c.Env, t.Stage), tp.Origin().Partition, nil)).HaveOtherKeys(rows), nil
}
