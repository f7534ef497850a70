package job

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
)

// restore gives every task with stores its backend and its saved state.
func (j *Job) restore(ctx context.Context) (err error) {
	tasks := slices.Concat(j.stateful()...)
	if len(tasks) == 0 {
		return nil
	}
	j.backends = NewBackends(j.cfg.Settings, j.cfg.Dir, len(tasks))
	var g errgroup.Group
	if g.SetLimit(runtime.GOMAXPROCS(0)); len(j.rewrites) > 0 {
		g.SetLimit(1) // the tasks share their codecs' switches
	}
	for _, t := range tasks {
		g.Go(func() error { return j.openBackend(ctx, t) })
	}
	if err = g.Wait(); err == nil && j.cfg.From.Backend == Savepoint {
		err = j.redistribute(ctx)
	}
	for _, t := range tasks {
		if err == nil {
			j.restoreScalars(t)
			err = t.State.Refresh()
			t.State.ResetUsage()
		}
	}
	return err
}

// checkSaved makes sure that all the saved state has somewhere to go.
func (j *Job) checkSaved() error {
	from := j.cfg.From
	if len(from.Stores) > 0 && from.Partitions != j.cfg.Partitions && from.Backend != Savepoint {
		return fmt.Errorf("the saved state has %d partitions, not %d; run with %[1]d, or take a savepoint and start from that with new state", from.Partitions, j.cfg.Partitions)
	}
	kinds := map[string]string{}
	for _, tasks := range j.stateful() {
		for _, s := range tasks[0].State.Stores() {
			kinds[s.Name] = s.Kind
		}
	}
	return CheckStores(from.Stores, from.Lineage, kinds, j.cfg.DropUnclaimedState)
}

// CheckStores makes sure that each saved store is in kinds, by name, as the same kind.
func CheckStores(saved []checkpoint.Store, lineage []schema.Lineage, kinds map[string]string, dropUnclaimed bool) error {
	var errs []error
	reported := map[string]bool{}
	for _, s := range saved {
		// A store's inner parts are named after it, and one error does for them all.
		owner, _, _ := strings.Cut(s.Name, "/")
		isCopy := slices.ContainsFunc(lineage, func(l schema.Lineage) bool { return l.Copy && l.Store == owner })
		switch kind, ok := kinds[s.Name]; {
		case kind == s.Kind || reported[owner] || !ok && (dropUnclaimed || isCopy):
			continue
		case !ok:
			errs = append(errs, fmt.Errorf("the saved state has a store %q that the topology does not; give the store its old name, or set DropUnclaimedState to discard it", s.Name))
		default:
			errs = append(errs, fmt.Errorf("store %q was saved as %q and is now %q; change it back, or start with new state", s.Name, s.Kind, kind))
		}
		reported[owner] = true
	}
	return errors.Join(errs...)
}

// openBackend gives t a backend with its rows from the checkpoint, or an empty
// one if the job starts from a savepoint.
func (j *Job) openBackend(ctx context.Context, t *Task) (err error) {
	from := j.cfg.From
	var groups []int
	var mine filter
	// A replica is saved in each group that has it.
	stores, wanted, seen := map[int]int{}, map[int]int{}, map[uint32]bool{}
	for _, s := range from.Stores {
		if stores[s.Group]++; !t.has(s.ID) {
			continue
		}
		if wanted[s.Group]++; wanted[s.Group] == 1 && from.Backend != Savepoint {
			groups = append(groups, s.Group)
		}
		if !seen[s.ID] {
			seen[s.ID] = true
			mine.prefixes = append(mine.prefixes, state.Prefix(s.ID))
		}
	}

	// A backend goes on from its own blobs if it has the same stores as before.
	// An edit that moves stores between stages, or a new type, means a copy.
	var blobs []checkpoint.Blob
	own := slices.IndexFunc(groups, func(g int) bool { return wanted[g] == len(seen) && stores[g] == len(seen) })
	rewritten := toRewrite(t.State, j.rewrites)
	if own >= 0 && len(rewritten) == 0 {
		blobs, groups = from.Groups[groups[own]][t.Partition], nil
	}
	if t.backend, err = j.backends.Open(ctx, t.State, j.cfg.Log, blobs); err != nil {
		return err
	}
	mine.to = t.State.Restorer()
	t.restoreTo = rewriter{mine, t.State, rewritten}
	for _, group := range groups {
		if err := j.backends.Copy(ctx, j.cfg.Log, from.Groups[group][t.Partition], t.restoreTo); err != nil {
			return err
		}
	}
	return nil
}

// restoreScalars sets t's watermarks, clocks and counters. After a savepoint its
// keys may come from any task, so it takes the highest of each.
func (j *Job) restoreScalars(t *Task) {
	for _, scalar := range j.cfg.From.Scalars {
		switch value := t.State.Scalars()[scalar.Name]; {
		case value == nil:
		case j.cfg.From.Backend == Savepoint:
			*value = slices.Max(scalar.Values)
		default:
			*value = scalar.Values[t.Partition]
		}
	}
}
