package state_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// versionedSubject's model discards nothing, so that the store is seen to discard
// only what no read can reach.
type versionedSubject struct {
	held[*state.Versioned]
	model map[int64]map[int64]types.Ptr
	clock int64
}

type version[V any] struct {
	Value    V
	From, To int64
}

func collect[V any](versions iter.Seq[state.Version]) (all []version[V]) {
	for v := range versions {
		all = append(all, version[V]{*(*V)(v.Value), v.From, v.To})
	}
	return all
}

const modelHistory = 1000

func newVersionedSubject() *versionedSubject {
	return &versionedSubject{model: map[int64]map[int64]types.Ptr{}, clock: state.MinTime}
}

func (s *versionedSubject) add(set *state.Set) {
	s.store = state.NewVersioned(set, schemaOf[int64, int64]("versioned"), modelHistory)
}

func (s *versionedSubject) cutoff() int64 { return state.Add(s.clock, -modelHistory) }

func (s *versionedSubject) time(d dice) int64 {
	now := max(s.clock, -modelHistory)
	switch d.IntN(10) {
	case 0:
		return now - modelHistory + d.Int64N(3) - 1
	case 1, 2, 3:
		return now + d.Int64N(8)
	}
	return now - d.Int64N(modelHistory*5/4)
}

// key favours one, so that its versions fill several pages.
func (s *versionedSubject) key(d dice) int64 {
	if d.oneIn(3) {
		return 0
	}
	return d.key()
}

func (s *versionedSubject) change(d dice) {
	k, time, v := s.key(d), s.time(d), ptr(d.Int64N(1000))
	if d.oneIn(4) {
		v = nil
	}
	var next int64
	var ok bool
	blind := d.oneIn(3)
	if blind {
		ok = s.store.PutBlind(ptr(k), v, time, state.End)
	} else {
		next, ok = s.store.Put(ptr(k), v, time, state.End)
	}
	if ok != (time >= s.cutoff()) {
		d.Fatalf("Put at %d with the cutoff at %d gives %t", time, s.cutoff(), ok)
	}
	if !ok {
		return
	}
	if s.model[k] == nil {
		s.model[k] = map[int64]types.Ptr{}
	}
	want := state.End
	for from := range s.model[k] {
		if from > time {
			want = min(want, from)
		}
	}
	if !blind && next != want {
		d.Fatalf("Put of %d at %d says that the next version is at %d, want %d", k, time, next, want)
	}
	s.model[k][time], s.clock = v, max(s.clock, time)
}

// versions returns the values that reads from first to last may find.
func (s *versionedSubject) versions(k, first, last int64) (found []version[int64]) {
	times := append(keysIn(s.model[k], interval[int64]{}), state.End)
	for i, from := range times[:len(times)-1] {
		v, to := s.model[k][from], times[i+1]
		if v != nil && from <= last && (to == state.End || last >= s.cutoff() && to > max(first, s.cutoff())) {
			found = append(found, version[int64]{Value: number(v), From: from, To: to})
		}
	}
	return found
}

func (s *versionedSubject) probe(d dice) {
	k, a, b := s.key(d), s.time(d), s.time(d)
	for _, time := range []int64{a, state.End} {
		found, from := s.store.AsOf(ptr(k), time)
		v, ok := number(found), found != nil
		if want := s.versions(k, time, time); ok != (len(want) == 1) || ok && (v != want[0].Value || from != want[0].From) {
			d.Fatalf("AsOf(%d, %d) = %d@%d, %t, want %v", k, time, v, from, ok, want)
		}
	}
	if d.oneIn(4) {
		s.compare(d, k, min(a, b), max(a, b))
	}
}

func (s *versionedSubject) compare(d dice, k, first, last int64) {
	reverse, want := d.oneIn(2), s.versions(k, first, last)
	if reverse {
		slices.Reverse(want)
	}
	if got := collect[int64](s.store.Versions(ptr(k), first, last, reverse)); !slices.Equal(got, want) {
		d.Fatalf("Versions(%d, %d, %d) with the cutoff at %d =\n%v, want\n%v", k, first, last, s.cutoff(), got, want)
	}
}

func (s *versionedSubject) verify(d dice) {
	for _, k := range keysIn(s.model, interval[int64]{}) {
		s.compare(d, k, state.MinTime, state.End)
	}
}

// A script is a versioned store of text that answers in text.
type script struct {
	*state.Versioned
	rig   *rig
	limit *int64
}

func eachScript(t *testing.T, history int64, limited bool, test func(s *script, is func(got, want string))) {
	for _, setting := range []setting{memory, starved} {
		t.Run(setting.name, func(t *testing.T) {
			s := new(script)
			s.rig = newRig(t, setting, func(set *state.Set) {
				if s.Versioned = state.NewVersioned(set, schemaOf[string, string]("v"), history); limited {
					s.limit = s.Limit()
				}
			})
			test(s, func(got, want string) {
				t.Helper()
				if got != want {
					t.Errorf("got %s, want %s", got, want)
				}
				s.rig.set.EnforceBudget()
			})
		})
	}
}

const horizon = 1_000_000

// put writes a tombstone for the empty value.
func (s *script) put(k, v string, time int64) string {
	var value types.Ptr
	if v != "" {
		value = ptr(v)
	}
	switch next, ok := s.Put(ptr(k), value, time, horizon); {
	case !ok:
		return "rejected"
	case next != state.End:
		return fmt.Sprint("until ", next)
	}
	return "newest"
}

func (s *script) get(k string, time int64) string {
	if v, from := s.AsOf(ptr(k), time); v != nil {
		return fmt.Sprint(*(*string)(v), "@", from)
	}
	return "none"
}

func (s *script) versions(k string, first, last int64) string {
	return strings.ReplaceAll(fmt.Sprint(collect[string](s.Versions(ptr(k), first, last, false))), fmt.Sprint(state.End), "end")
}

func TestVersionedReadsAndWritesAroundTheCutoff(t *testing.T) {
	eachScript(t, 30, false, func(s *script, is func(got, want string)) {
		is(s.put("j", "x", 17), "newest")
		is(s.put("k", "a", 17), "newest")
		is(s.put("k", "c", 63), "newest")
		is(s.put("k", "b", 45), "until 63")
		is(s.get("k", state.End), "c@63")
		is(s.get("k", 60), "b@45")
		is(s.get("k", 45), "b@45")
		is(s.get("k", 33), "a@17")

		// The clock survives a restart. Before the history, only newest values show.
		s.rig.checkpoint()
		s.rig.restore()
		is(s.get("k", 32), "none")
		is(s.get("j", 30), "x@17")
		is(s.get("j", 16), "none")
		is(s.versions("j", 0, 30), "[{x 17 end}]")
		is(s.versions("k", 0, 30), "[]")
		is(s.put("k", "z", 32), "rejected")
		is(s.put("unseen", "z", 32), "rejected")
		is(s.put("k", "d", 33), "until 45")
		is(s.put("k", "B", 45), "until 63")

		is(s.put("k", "", 50), "until 63")
		is(s.get("k", 50), "none")
		is(s.get("k", 49), "B@45")
		is(s.versions("k", 40, 70), "[{d 33 45} {B 45 50} {c 63 end}]")
		is(s.put("k", "", 70), "newest")
		is(s.put("k", "e", 65), "until 70")
		is(s.get("k", state.End), "none")
		is(s.get("k", 66), "e@65")
	})
}

func TestVersionedWithoutHistoryTakesOnlyWritesAtItsClock(t *testing.T) {
	eachScript(t, 0, false, func(s *script, is func(got, want string)) {
		is(s.put("k", "a", -5), "newest")
		is(s.put("k", "b", -5), "newest")
		is(s.put("j", "c", -6), "rejected")
		is(s.put("j", "d", 9), "newest")
		is(s.get("k", 0), "b@-5")
	})
}

func TestVersionedClockKeepsToItsLimitAndHorizon(t *testing.T) {
	eachScript(t, 10, true, func(s *script, is func(got, want string)) {
		is(s.put("k", "a", 100), "newest")
		is(s.put("k", "b", 0), "until 100")
		*s.limit = 50
		s.Tick()
		is(s.put("k", "c", 39), "rejected")
		is(s.get("k", 40), "b@0")
		*s.limit = state.End
		is(s.put("k", "d", horizon+1), "newest")
		s.Tick()
		is(fmt.Sprint(s.Cutoff()), "90")
	})
}

func TestVersionedStateDoesNotGrowWithTheInput(t *testing.T) {
	type store = state.Versioned
	value, tombstone := ptr[int64](1), types.Ptr(nil)
	for name, write := range map[string]func(s *store, time int64){
		"steady keys":  func(s *store, time int64) { s.Put(ptr(time%20), value, time, state.End) },
		"out of order": func(s *store, time int64) { s.Put(ptr(time%20), value, time-time%7*10, state.End) },
		"keys that come and go": func(s *store, time int64) {
			s.Put(ptr(time), value, time, state.End)
			s.Put(ptr(time-30), tombstone, time, state.End)
		},
		"deletes before their values": func(s *store, time int64) {
			s.Put(ptr(time), tombstone, time, state.End)
			s.Put(ptr(time-5), value, time-50, state.End)
		},
		"blind writes, deletes first": func(s *store, time int64) {
			s.PutBlind(ptr(time), tombstone, time, state.End)
			s.PutBlind(ptr(time-5), value, time-50, state.End)
		},
		"reads of absent keys": func(s *store, time int64) {
			s.Put(ptr(time), tombstone, time, state.End)
			s.AsOf(ptr(-time), time)
		},
	} {
		for _, setting := range []setting{memory, cramped} {
			t.Run(name+"/"+setting.name, func(t *testing.T) {
				var s *store
				r := newRig(t, setting, func(set *state.Set) { s = state.NewVersioned(set, schemaOf[int64, int64]("v"), 100) })
				var sizes []int
				for time := int64(1); time <= 7000; time++ {
					if write(s, time); time%50 == 0 {
						r.set.EnforceBudget()
					}
					if time%700 == 0 {
						sizes = append(sizes, r.stored())
					}
				}
				if sizes[0] == 0 || sizes[9] > sizes[0] {
					t.Errorf("the rows kept after each tenth of the input are %v", sizes)
				}
			})
		}
	}
}

// BenchmarkVersioned uses one key. Cold empties the working set before each call.
func BenchmarkVersioned(b *testing.B) {
	for _, call := range []string{"AsOf", "PutOutOfOrder"} {
		for _, setting := range []setting{memory, {"lsm-warm", true, 1 << 30}, {"lsm-cold", true, 1}} {
			for _, versions := range []int64{100, 100_000} {
				b.Run(fmt.Sprintf("%s/%s/versions=%d", call, setting.name, versions), func(b *testing.B) {
					var s *state.Versioned
					r := newRig(b, setting, func(set *state.Set) { s = state.NewVersioned(set, schemaOf[int64, int64]("v"), 2*versions) })
					key := ptr[int64](0)
					for time := range versions {
						s.Put(key, ptr(time), 2*time, state.End)
					}
					r.checkpoint()
					random := rand.New(rand.NewPCG(1, 1))
					for b.Loop() {
						if setting.budget == 1 {
							r.set.EnforceBudget()
						}
						time := random.Int64N(2 * versions)
						var ok bool
						if call == "AsOf" {
							v, _ := s.AsOf(key, time)
							ok = v != nil
						} else {
							_, ok = s.Put(key, ptr(time), time, state.End)
						}
						if !ok {
							b.Fatalf("%s failed at %d", call, time)
						}
					}
				})
			}
		}
	}
}

func TestVersionedAllocatesLittle(t *testing.T) {
	var s *state.Versioned
	r := newRig(t, memory, func(set *state.Set) { s = state.NewVersioned(set, schemaOf[int64, int64]("v"), 100) })
	var k, time int64
	for _, c := range []struct {
		keys int64
		most float64 // for 1,000 versions
	}{{50, 300}, {1 << 40, 1050}} {
		if allocations := testing.AllocsPerRun(10, func() {
			for range 1000 {
				k, time = time%c.keys, time+1
				s.Put(types.Ptr(&k), types.Ptr(&time), time, state.End)
			}
			r.set.EnforceBudget()
		}); allocations > c.most {
			t.Errorf("1,000 versions of up to %d keys take %v allocations", c.keys, allocations)
		}
	}
}
