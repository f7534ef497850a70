package state_test

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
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
		r.lsm = backend.NewLSM(backend.LSMConfig{MemoryBytes: 16 << 20, Instances: 1})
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
		b, err = r.lsm.Open(r.tb.Context(), set, r.log, r.blobs)
	} else {
		b, err = backend.NewMemory(r.blobs), backend.Replay(r.tb.Context(), r.log, r.blobs, set.Loader())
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
	r.check(disk.Scan(nil, nil, nil, false, func(_, _ []byte) bool { rows++; return true }))
	return rows
}

func keyOf[K comparable]() *types.Key {
	key, err := types.KeyOf(types.Of[K]())
	if err != nil {
		panic(err)
	}
	return key
}

func schemaOf[K comparable, V any](name string) state.Schema {
	value := types.Of[V]()
	c, err := coding.State(value)
	if err != nil {
		panic(err)
	}
	return state.Schema{Name: name, Key: keyOf[K](), Value: value, Codec: c}
}

func newNumbers(set *state.Set) *state.Map {
	return state.NewMap(set, schemaOf[int64, int64]("m"), state.KeyValueKind)
}

func ptr[T any](v T) types.Ptr { return types.Ptr(&v) }

// number returns 0 for an absent one.
func number(p types.Ptr) int64 {
	if p == nil {
		return 0
	}
	return *(*int64)(p)
}

// An interval is a state.Range of a model's keys.
type interval[K cmp.Ordered] struct {
	Low, High bound[K]
	Reverse   bool
}

type bound[K cmp.Ordered] struct {
	Key           K
	Set, Excluded bool
}

func past[K cmp.Ordered](k K) bound[K] { return bound[K]{k, true, true} }

func (r interval[K]) by(place func(K) state.SortKey) state.Range {
	end := func(b bound[K]) state.Bound {
		return state.Bound{SortKey: place(b.Key), Set: b.Set, Excluded: b.Excluded}
	}
	return state.Range{Low: end(r.Low), High: end(r.High), Reverse: r.Reverse}
}

func byKey[K any](k K) state.SortKey { return state.ByKey(ptr(k)) }

func inRange[K cmp.Ordered](k K, r interval[K]) bool {
	return (!r.Low.Set || k > r.Low.Key || k == r.Low.Key && !r.Low.Excluded) &&
		(!r.High.Set || k < r.High.Key || k == r.High.Key && !r.High.Excluded)
}

// keysIn returns the keys of a model that a scan of r must visit, in its order.
func keysIn[K cmp.Ordered, V any](model map[K]V, r interval[K]) []K {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(model)), func(k K) bool { return !inRange(k, r) })
	slices.Sort(keys)
	if r.Reverse {
		slices.Reverse(keys)
	}
	return keys
}
