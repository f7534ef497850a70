// Package table guards the inputs that are read as tables against deletes that would be
// missed or misapplied, and reads their rows outside a task.
package table

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/queue"
)

// ScratchTask returns a task that can decode records and judge their failures.
func ScratchTask(env *app.Env, stage *graph.Stage) *task.Task {
	t := env.Plan.PrototypeTask(stage, env.Plan.StoreID)
	t.Group, t.Logger, t.Origins, t.Now = new(task.WatermarkGroup), env.Logger, env.Plan.Origins, time.Now().UnixMilli()
	return t
}

// Scan visits the committed records of the offsets [from, to) as rows of the
// table's store. With keysOnly, it decodes no value that the key does not need.
// Records with no key at all are left out.
func Scan(ctx context.Context, env *app.Env, t plan.TableInput, tp admin.TopicPartition, from, to int64, keysOnly bool, visit func(r *kgo.Record, key, value []byte, cause error) error) (err error) {
	defer state.Recover(&err)
	rows := t.Rows.Of(t.NewDecoder(ScratchTask(env, t.Stage), tp.Origin().Partition, nil))
	var q queue.Queue
	var batch []task.Encoded
	return env.Cluster.Scan(ctx, tp, from, to, kgo.ReadCommitted(), func(records []*kgo.Record) error {
		records = slices.DeleteFunc(records, func(r *kgo.Record) bool {
			return r.Attrs.IsControl() || r.Key == nil && (!t.ValueKeyed || r.Value == nil)
		})
		q.Push(records)
		for batch = batch[:0]; !q.Empty(); {
			e := q.Pop()
			admin.RestoreTime(&e)
			if keysOnly && !t.ValueKeyed {
				e.Value = nil
			}
			batch = append(batch, e)
		}
		return rows.Decode(batch, func(i int, key, value []byte, cause error) error {
			if errors.Is(cause, codec.ErrUnavailable) {
				return fmt.Errorf("input %q, partition %d, offset %d: %w", tp.Topic, tp.Partition, records[i].Offset, cause)
			}
			return visit(records[i], key, value, cause)
		})
	})
}
