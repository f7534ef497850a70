package takeover

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/kafka/internal/backfill"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// planDerived returns the backfill of the stores that are computed from tables which
// are taken over, and have no rows of their own. It treats them as added by an edit,
// together with any output of theirs that is empty: the other program has written the rest.
func (tk takeover) planDerived(ctx context.Context, loads []tableLoad, recorded *plan.Metadata) (*graph.Backfill, error) {
	var lacking []string
	var refusal error
	for _, t := range loads {
		// An interrupted start may have loaded rows from before offsets that have moved since.
		if len(t.until) == 0 && !t.logged && recorded.Internal == nil {
			continue
		}
		for _, name := range tk.Plan.Derived(t.Rows.Node) {
			if !slices.Contains(recorded.TakenOver, name) {
				lacking = append(lacking, name)
				refusal = fmt.Errorf("store %q has no rows, and would lack those that follow from input %q before where that resumes; %s", name, t.Topic, tk.readAgain(t))
			}
		}
	}
	if lacking == nil {
		return nil, nil
	}
	unwritten, err := backfill.Unwritten(ctx, tk.Env)
	if err != nil {
		return nil, err
	}
	saved := graph.Saved{Read: tk.Plan.InputTopics(), Lineage: slices.DeleteFunc(tk.Plan.Lineage(), func(l schema.Lineage) bool {
		return slices.Contains(lacking, l.Store) ||
			slices.Contains(unwritten, l.Topic) && slices.ContainsFunc(l.Inputs, func(in schema.Input) bool { return slices.Contains(lacking, in.Store) })
	})}
	for _, st := range slices.Concat(tk.Plan.StageStores...) {
		if slices.Contains(recorded.TakenOver, st.Name) || !backfill.CoversStore(lacking, st.Name) {
			saved.Stores = append(saved.Stores, st.Name)
		}
	}
	// The remedies for an edit do not apply here.
	fill, err := tk.Plan.Upgrade(saved)
	switch {
	case err != nil:
		return nil, refusal
	case fill == nil:
		return nil, nil
	}
	// A global table is read only once the tasks run.
	if read, _ := fill.Stores(); slices.ContainsFunc(read, state.IsReplica) {
		return nil, refusal
	}
	return fill, nil
}
