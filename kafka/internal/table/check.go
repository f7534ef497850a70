package table

import (
	"context"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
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
