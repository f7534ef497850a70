package state_test

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A setting is a backend and the budget of its working set.
type setting struct {
	name   string
	lsm    bool
	budget int64
}

var (
	memory   = setting{name: "memory"}
	roomy    = setting{name: "lsm", lsm: true, budget: 1 << 30}
	cramped  = setting{name: "lsm-cramped", lsm: true, budget: 16 << 10}
	starved  = setting{name: "lsm-starved", lsm: true, budget: 1}
	settings = []setting{memory, roomy, cramped, starved}
)

// A rig is the stores of one task on a real backend, with their checkpoints.
type rig struct {
	setting
	tb  testing.TB
	add func(*state.Set)
	log *checkpoint.Log
	lsm *backend.LSM

	set     *state.Set
	backend backend.Instance
	blobs   []checkpoint.Blob
	scalars map[string]int64
}

// newRig calls add to make the stores, now and at each restore.
func newRig(tb testing.TB, s setting, add func(*state.Set)) *rig {
	r := &rig{setting: s, tb: tb, add: add, log: checkpoint.Open(checkpoint.InMemory()), scalars: map[string]int64{}}
	if s.lsm {
		r.lsm = backend.NewLSM(backend.LSMConfig{MemoryBytes: 16 << 20, Instances: 1, Logger: slog.New(slog.DiscardHandler)})
		tb.Cleanup(func() { r.check(r.lsm.Close()) })
	}
	r.restore()
	tb.Cleanup(func() { r.check(r.backend.Close()) })
	return r
}

func (r *rig) check(err error) {
	r.tb.Helper()
	if err != nil {
		r.tb.Fatal(err)
	}
}

func (r *rig) checkpoint() {
	upload, err := r.backend.Snapshot(r.set.Flush())
	r.check(err)
	r.blobs, err = upload(r.tb.Context(), r.log)
	r.check(err)
	for name, value := range r.set.Scalars() {
		r.scalars[name] = *value
	}
}

// restore forgets all that has happened since the last checkpoint.
func (r *rig) restore() {
	if r.backend != nil {
		r.check(r.backend.Close())
	}
	r.set, r.backend = r.open(r.add)
}

// open returns another copy of the last checkpoint.
func (r *rig) open(add func(*state.Set)) (set *state.Set, b backend.Instance) {
	var id uint32
	set = state.NewSet(func(string) uint32 { id += 127; return id }) // one byte, then two
	add(set)
	var err error
	if r.lsm != nil {
		b, err = r.lsm.Open(r.tb.Context(), r.log, r.blobs)
	} else {
		b, err = backend.OpenMemory(r.tb.Context(), r.log, r.blobs, set.Loader())
	}
	r.check(err)
	for name, value := range r.scalars {
		*set.Scalars()[name] = value
	}
	r.check(set.Attach(b, r.budget, len(r.blobs) > 0))
	return set, b
}

// stored checkpoints, and counts the rows that a restore would have.
func (r *rig) stored() (rows int) {
	r.checkpoint()
	disk, ok := r.backend.(state.Disk)
	if !ok {
		return r.set.Rows()
	}
	r.check(disk.Scan(nil, nil, false, func(_, _ []byte) bool { rows++; return true }))
	return rows
}

func orderOf[K comparable]() typeinfo.Order[K] {
	order, err := typeinfo.OrderOf[K]()
	if err != nil {
		panic(err)
	}
	return order
}

func schemaOf[K comparable, V any](name string) state.Schema[K, V] {
	c, err := codec.State[V]()
	if err != nil {
		panic(err)
	}
	return state.Schema[K, V]{Name: name, Order: orderOf[K](), Codec: c}
}

func inRange[K cmp.Ordered](k K, r state.Range[K]) bool {
	return (!r.Low.Set || k > r.Low.Key || k == r.Low.Key && !r.Low.Excluded) &&
		(!r.High.Set || k < r.High.Key || k == r.High.Key && !r.High.Excluded)
}

// keysIn returns the keys of a model that a scan of r must visit, in its order.
func keysIn[K cmp.Ordered, V any](model map[K]V, r state.Range[K]) []K {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(model)), func(k K) bool { return !inRange(k, r) })
	slices.Sort(keys)
	if r.Reverse {
		slices.Reverse(keys)
	}
	return keys
}
