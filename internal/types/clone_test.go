package types

import (
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"
)

func mustClone[T any](t *testing.T, v T) T {
	t.Helper()
	clone, err := Of[T]().Cloner()
	if err != nil || clone == nil {
		t.Fatalf("no cloner for %T: %v", v, err)
	}
	clone(Ptr(&v))
	return v
}

type tree struct {
	bytes   []byte
	names   []string
	times   []time.Time
	counts  map[string]int64
	weights map[time.Duration]float64
	flat    map[[2]int8]time.Time
	lists   map[int][]int16
	pair    [2]*int
	big     big.Int
	left    *tree
	rest    []tree
}

func randomTree(r *rand.Rand, depth int) (v tree) {
	switch r.IntN(4) {
	case 0:
		return v
	case 1:
		return tree{bytes: []byte{}, names: []string{}, rest: []tree{}, counts: map[string]int64{}, lists: map[int][]int16{0: nil, 1: {}}}
	}
	v = tree{
		bytes:   []byte(randomString(r) + "x"),
		names:   []string{randomString(r), "y"},
		times:   []time.Time{randomTime(r)},
		counts:  map[string]int64{randomString(r): r.Int64(), "z": 1},
		weights: map[time.Duration]float64{1: r.Float64()},
		flat:    map[[2]int8]time.Time{{1, 2}: randomTime(r)},
		lists:   map[int][]int16{0: {randomInt[int16](r)}, 1: {2, 3}},
		pair:    [2]*int{nil, new(r.Int())},
	}
	v.big.SetInt64(r.Int64())
	if depth > 0 {
		v.left = new(randomTree(r, depth-1))
		v.rest = []tree{randomTree(r, depth-1), randomTree(r, depth-1)}
	}
	return v
}

// wipe overwrites all that v points to.
func (v *tree) wipe() {
	clear(v.bytes)
	clear(v.names)
	clear(v.times)
	clear(v.counts)
	clear(v.weights)
	clear(v.flat)
	clear(v.big.Bits())
	for _, list := range v.lists {
		clear(list)
	}
	clear(v.lists)
	if v.pair[1] != nil {
		*v.pair[1] = 0
	}
	if v.left != nil {
		v.left.wipe()
	}
	for i := range v.rest {
		v.rest[i].wipe()
	}
	*v = tree{}
}

func TestCloneIsEqualAndIndependent(t *testing.T) {
	for seed := range uint64(100) {
		original := randomTree(rand.New(rand.NewPCG(seed, 0)), 3)
		clone := mustClone(t, original)
		original.wipe()
		if seed%20 == 0 {
			runtime.GC()
		}
		if !reflect.DeepEqual(clone, randomTree(rand.New(rand.NewPCG(seed, 0)), 3)) {
			t.Fatalf("seed %d: the clone changed with the original", seed)
		}
	}
}

func TestCloneSharesNoSpareCapacity(t *testing.T) {
	original := make([]int, 0, 4)
	clone := append(mustClone(t, original), 1)
	if original[:1][0] != 0 || clone[0] != 1 {
		t.Error("appending to the clone wrote to the original")
	}
}

func TestFlatTypesNeedNoCloner(t *testing.T) {
	type flat struct {
		N    [3]int
		S    string
		At   time.Time
		Addr netip.Addr
	}
	if clone, err := Of[flat]().Cloner(); clone != nil || err != nil {
		t.Errorf("got a cloner, or %v", err)
	}
}

// Each of these marks its copies.
type (
	byValue   struct{ marks any }
	byPointer struct{ marked bool }
	bySlice   []int
	byDynamic interface{ Clone() byDynamic }
	dynamic   int
)

func (byValue) Clone() byValue       { return byValue{true} }
func (*byPointer) Clone() *byPointer { return &byPointer{true} }
func (s *bySlice) Clone() bySlice    { return append(slices.Clone(*s), 9) }
func (d dynamic) Clone() byDynamic   { return d + 1 }

func TestCloneMethodsAreUsed(t *testing.T) {
	type all struct {
		values   map[string]byValue
		pointers []*byPointer
		slices   []bySlice
		dynamics []byDynamic
	}
	got := mustClone(t, all{map[string]byValue{"a": {}}, []*byPointer{nil, {}}, []bySlice{nil, {1}}, []byDynamic{nil, dynamic(1)}})
	want := all{map[string]byValue{"a": {true}}, []*byPointer{nil, {true}}, []bySlice{nil, {1, 9}}, []byDynamic{nil, dynamic(2)}}
	if !reflect.DeepEqual(got, want) || mustClone(t, byValue{}).marks != true {
		t.Errorf("got %+v", got)
	}
}

type knot struct {
	self *knot
	list []knot
	set  map[int]knot
}

func newKnot() *knot {
	k := &knot{list: make([]knot, 9), set: map[int]knot{}}
	k.self = k
	for i := range k.list {
		k.list[i], k.set[i] = *k, *k
	}
	return k
}

func TestCloneKeepsCycles(t *testing.T) {
	k := newKnot()
	c := mustClone(t, k)
	clear(k.set)
	if c == k || c.self != c || c.set[8].set[0].self != c || &c.list[8].list[0] != &c.list[0] || &c.list[0] == &k.list[0] {
		t.Error("the clone has another shape")
	}
}

func TestRefusedClones(t *testing.T) {
	wantErrors(t, "set the store's Clone", map[string]error{
		"field Items[].v has the interface": errOf(Of[struct{ Items []struct{ v any } }]().Cloner()),
		"it has the chan":                   errOf(Of[chan int]().Cloner()),
		"element [] has the func":           errOf(Of[map[int]func()]().Cloner()),
		"keys of type *int":                 errOf(Of[map[*int]int]().Cloner()),
	})
}
