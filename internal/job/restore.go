package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

// restore gives every task with stores its backend and its saved state.
func (j *Job) restore(ctx context.Context) error {
	if err := j.checkSaved(); err != nil {
		return err
	}
	tasks := slices.Concat(j.stateful()...)
	if len(tasks) == 0 {
		return nil
	}
	// What the record cache leaves is halved between decoded values and Pebble.
	half := max(j.cfg.MemoryBytes-j.cfg.CacheBytes, j.cfg.MemoryBytes/2) / 2
	if j.cfg.Backend == LSM || j.cfg.From.Backend == LSM {
		j.lsm = backend.NewLSM(backend.LSMConfig{Dir: j.cfg.Dir, MemoryBytes: half, Instances: len(tasks), Logger: j.cfg.Logger})
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for _, t := range tasks {
		g.Go(func() error { return j.restoreTask(ctx, t, half/int64(len(tasks))) })
	}
	return g.Wait()
}

// checkSaved makes sure that all the saved state has somewhere to go.
func (j *Job) checkSaved() error {
	from := j.cfg.From
	if len(from.Stores) > 0 && from.Partitions != j.cfg.Partitions {
		return fmt.Errorf("the saved state has %d partitions, not %d; run with %[1]d, or start with new state", from.Partitions, j.cfg.Partitions)
	}
	kinds := map[string]string{}
	for _, tasks := range j.stateful() {
		for _, s := range tasks[0].State.Stores() {
			kinds[s.Name] = s.Kind
		}
	}
	var errs []error
	reported := map[string]bool{}
	for _, s := range from.Stores {
		// A store's inner parts are named after it, and one error does for them all.
		owner, _, _ := strings.Cut(s.Name, "/")
		switch kind, ok := kinds[s.Name]; {
		case kind == s.Kind || reported[owner]:
			continue
		case !ok:
			errs = append(errs, fmt.Errorf("the saved state has a store %q that the topology does not; give the store its old name, or start with new state", s.Name))
		default:
			errs = append(errs, fmt.Errorf("store %q was saved as %q and is now %q; change it back, or start with new state", s.Name, s.Kind, kind))
		}
		reported[owner] = true
	}
	return errors.Join(errs...)
}

func (j *Job) restoreTask(ctx context.Context, t *Task, budget int64) (err error) {
	from := j.cfg.From
	mine := filter{}
	var groups []int
	// A replica is saved in each group that has it.
	stores, wanted, seen := map[int]int{}, map[int]int{}, map[uint32]bool{}
	for _, s := range from.Stores {
		stores[s.Group]++
		if !slices.ContainsFunc(t.State.Stores(), func(info state.Info) bool { return info.ID == s.ID }) {
			continue
		}
		if wanted[s.Group]++; wanted[s.Group] == 1 {
			groups = append(groups, s.Group)
		}
		if !seen[s.ID] {
			seen[s.ID] = true
			mine.prefixes = append(mine.prefixes, state.Prefix(s.ID))
		}
	}

	// A backend goes on from its own blobs if it has the same stores as before.
	// An edit that moves stores between stages, or a new backend, means a copy.
	var blobs []checkpoint.Blob
	own := slices.IndexFunc(groups, func(g int) bool { return wanted[g] == len(seen) && stores[g] == len(seen) })
	if own >= 0 && from.Backend == j.cfg.Backend {
		blobs, groups = from.Groups[groups[own]][t.Partition], nil
	}
	if j.cfg.Backend == LSM {
		t.backend, err = j.lsm.Open(ctx, j.cfg.Log, blobs)
		mine.to = []state.Backend{t.backend}
	} else {
		t.backend, err = backend.OpenMemory(ctx, j.cfg.Log, blobs, t.State.Loader())
		mine.to = []state.Backend{t.backend, t.State.Loader()}
	}
	if err != nil {
		t.backend = nil
		return err
	}
	for _, group := range groups {
		if err := j.copyRows(ctx, from.Groups[group][t.Partition], mine); err != nil {
			return err
		}
	}

	for _, scalar := range from.Scalars {
		if value := t.State.Scalars()[scalar.Name]; value != nil {
			*value = scalar.Values[t.Partition]
		}
	}
	return t.State.Attach(t.backend, budget, len(mine.prefixes) > 0)
}

// copyRows writes the content of a saved backend to another.
func (j *Job) copyRows(ctx context.Context, blobs []checkpoint.Blob, to state.Backend) error {
	if j.cfg.From.Backend != LSM {
		old, err := backend.OpenMemory(ctx, j.cfg.Log, blobs, to)
		if err != nil {
			return err
		}
		return old.Close()
	}
	old, err := j.lsm.Open(ctx, j.cfg.Log, blobs)
	if err != nil {
		return err
	}
	var writeErr error
	err = old.(state.Disk).Scan(nil, nil, false, func(key, value []byte) bool {
		writeErr = to.Set(key, value)
		return writeErr == nil
	})
	return errors.Join(err, writeErr, old.Close())
}

// A filter passes the rows of some stores on to several backends.
type filter struct {
	prefixes [][]byte
	to       []state.Backend
}

func (f filter) Set(key, value []byte) error {
	return f.each(key, func(b state.Backend, key []byte) error { return b.Set(key, value) })
}

func (f filter) Delete(key []byte) error { return f.each(key, state.Backend.Delete) }

func (f filter) DeletePrefix(prefix []byte) error { return f.each(prefix, state.Backend.DeletePrefix) }

func (f filter) each(key []byte, write func(state.Backend, []byte) error) error {
	if !slices.ContainsFunc(f.prefixes, func(prefix []byte) bool { return bytes.HasPrefix(key, prefix) }) {
		return nil
	}
	for _, b := range f.to {
		if err := write(b, key); err != nil {
			return err
		}
	}
	return nil
}
