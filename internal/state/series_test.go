package state

import (
	"bytes"
	"iter"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

// A tallyDisk keeps its tombstones for ever, and counts what is done to it.
type tallyDisk struct {
	Disk // for what a Series does not use
	rows list[[]byte]

	scans      [][]byte // where each began
	prefetched [][]byte
	steps      int // over rows and tombstones
	writes     int
}

var byText = Order{Key: func() *types.Key { k, _ := types.KeyOf(types.Of[string]()); return k }()}

func text(key []byte) SortKey { return ByKey(types.Ptr(new(string(key)))) }

func (d *tallyDisk) Set(key, value []byte) error {
	e, _ := d.rows.put(&byText, text(key))
	e.row = bytes.Clone(value)
	d.writes++
	return nil
}

func (d *tallyDisk) Delete(key []byte) error { return d.Set(key, nil) }

// DeletePrefix is only called for the whole of the one store.
func (d *tallyDisk) DeletePrefix([]byte) error {
	d.rows = list[[]byte]{}
	d.writes++
	return nil
}

func (d *tallyDisk) Scan(_, from, to []byte, reverse bool, yield func(key, value []byte) bool) (err error) {
	d.scans = append(d.scans, bytes.Clone(from))
	walk(Range{At(text(from)), Past(text(to)), reverse}, &byText, func(b Bound, reverse bool) (SortKey, []byte, bool) {
		if e := d.rows.seek(&byText, b, reverse); e != nil {
			return e.key, e.row, true
		}
		return SortKey{}, nil, false
	}, func(s SortKey, value []byte) bool {
		d.steps++
		return value == nil || yield([]byte(*types.As[string](s.Key)), value)
	})
	return nil
}

func (d *tallyDisk) Prefetch(groups iter.Seq[[]byte]) {
	for group := range groups {
		d.prefetched = append(d.prefetched, bytes.Clone(group))
	}
}

func (d *tallyDisk) reset() { d.scans, d.steps, d.writes = nil, 0, 0 }

func ref[T any](v T) types.Ptr { return types.Ptr(&v) }

func textRows(order Order) Rows[types.Ptr] {
	value := types.Of[string]()
	c, _ := coding.State(value)
	return Schema{Name: "rows", Value: value, Codec: c}.Boxed(order)
}

func onDisk[S any](t *testing.T, add func(*Set) S) (S, *tallyDisk) {
	set, disk := NewSet(func(string) uint32 { return 1 }), new(tallyDisk)
	s := add(set)
	if err := set.Attach(disk, 1<<40, false); err != nil {
		t.Fatal(err)
	}
	return s, disk
}

// newTextSeries has so many keys with so many rows each, at the times from 0.
func newTextSeries(t *testing.T, keys, rows int64) (*Series[types.Ptr], *tallyDisk) {
	s, disk := onDisk(t, func(set *Set) *Series[types.Ptr] { return NewSeries(set, types.Int64Key, textRows(TimeOrder), "test") })
	for k := range keys {
		for time := range rows {
			s.Open(ref(k)).Put(ByTime(time), ref("row"))
		}
	}
	return s, disk
}

func evictAll(s *Series[types.Ptr], disk *tallyDisk) {
	s.evict(1)
	disk.reset()
}

func TestSeriesLoadsEachColdKeyOnceAndInOrder(t *testing.T) {
	const stored, wanted = 150, 200
	s, disk := newTextSeries(t, stored, 3)
	evictAll(s, disk)
	var keys []int64
	var rows types.Selection
	for i := range int64(2 * wanted) {
		keys, rows = append(keys, i*77%wanted), append(rows, int32(i))
	}
	s.Load(types.ColumnOf(keys), rows)
	if len(disk.scans) != wanted || !slices.IsSortedFunc(disk.scans, bytes.Compare) {
		t.Errorf("Load made %d scans, want %d in order", len(disk.scans), wanted)
	}
	if !slices.EqualFunc(disk.prefetched, disk.scans, bytes.Equal) {
		t.Errorf("%d keys were prefetched, which are not those that were read", len(disk.prefetched))
	}
	disk.reset()
	s.Load(types.ColumnOf(keys), rows)
	for _, k := range keys {
		if _, _, ok := s.Read(ref(k)).First(); ok != (k < stored) {
			t.Fatalf("key %d has rows: %t", k, ok)
		}
	}
	if s.Write(ref[int64](wanted)).Put(ByTime(0), ref("blind")); len(disk.scans) > 0 || s.keys.Len() != wanted {
		t.Errorf("there were %d more scans, and %d keys are in memory", len(disk.scans), s.keys.Len())
	}
}

func TestEvictionFreesItsShareAndWritesOnlyThat(t *testing.T) {
	const rows = 8000
	series := func(keys int64) func() (store, *tallyDisk) {
		return func() (store, *tallyDisk) { return newTextSeries(t, keys, rows/keys) }
	}
	for name, fill := range map[string]func() (store, *tallyDisk){
		"many keys": series(rows / 2), "a few keys": series(8), "one key": series(1),
		"queue": func() (store, *tallyDisk) {
			q, disk := onDisk(t, func(set *Set) *Queue[types.Ptr] { return NewQueue(set, textRows(TimeOrder), "test") })
			for time := range int64(rows) {
				q.Put(ByTime(time), ref("row"))
			}
			return q, disk
		},
	} {
		s, disk := fill()
		for range 8 {
			_, before := s.measure()
			s.evict(1.0 / 8)
			left, after := s.measure()
			if freed := float64(before-after) / float64(before); freed < 0.12 || freed > 0.18 || disk.writes != rows-left || s.changed() != left {
				t.Errorf("%s: %.3f was freed, and %d rows are written, %d in memory and %d changed", name, freed, disk.writes, left, s.changed())
			}
		}
	}
}

func TestEvictionSparesTheKeysInUse(t *testing.T) {
	s, disk := newTextSeries(t, 2000, 1)
	for range 20 {
		for k := range int64(50) {
			s.Read(ref(k * 40)).Last()
		}
		s.evict(1.0 / 16)
	}
	if len(disk.scans) > 0 || s.keys.Len() > 600 {
		t.Errorf("%d keys were read again, and %d are left", len(disk.scans), s.keys.Len())
	}
}

func TestSeriesKnowsItsSize(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for name, fill := range map[string]func(s *Series[types.Ptr], n int64){
		"short keys":   func(s *Series[types.Ptr], n int64) { s.Open(ref(n)).Put(ByTime(0), ref("")) },
		"one long key": func(s *Series[types.Ptr], n int64) { s.Open(ref(n*0)).Put(ByTime(n*7919%20011), ref("")) },
		"one heavy key": func(s *Series[types.Ptr], n int64) {
			if s.Open(ref(n)).Put(ByTime(0), ref("")); n%200 == 0 {
				s.Open(ref(n*0)).Put(ByTime(n), ref(strings.Repeat("x", 1<<17)))
			}
		},
		"keys that were long": func(s *Series[types.Ptr], n int64) {
			if s.Open(ref(n/100)).Put(ByTime(n), ref("")); n%100 == 99 {
				s.Prune(ref(n/100), n, nil, func(types.Ptr) {})
			}
		},
		"a row that grows in place": func(s *Series[types.Ptr], n int64) {
			if rows := s.Open(ref(n % 500)); n < 500 {
				rows.Put(ByTime(0), ref(""))
			} else {
				*types.As[string](*rows.EditLast()) += strings.Repeat("x", 100)
			}
		},
	} {
		s, _ := newTextSeries(t, 0, 0)
		before := heap()
		for n := range int64(20000) {
			fill(s, n)
		}
		_, bytes := s.measure()
		// The estimate allows as much again for garbage.
		if ratio := float64(bytes) / float64(heap()-before); ratio < 1.4 || ratio > 2.6 {
			t.Errorf("%s: the estimate is %.2f times the heap", name, ratio)
		}
		runtime.KeepAlive(s)
	}
}

func TestFlushVisitsOnlyEditedChunks(t *testing.T) {
	s, disk := newTextSeries(t, 1, 50*chunkSize)
	s.flush()
	disk.reset()
	rows, visited := s.Open(ref[int64](0)), 0
	rows.Put(ByTime(1000), ref("new"))
	rows.EditLast()
	for _, c := range rows.rows.chunks {
		if c.edited {
			visited++
		}
	}
	if s.flush(); visited != 2 || disk.writes != 2 {
		t.Errorf("%d chunks were to be visited, and %d rows written, want 2 of each", visited, disk.writes)
	}
}

func TestScanOfALongKeyReadsPagesAndKeepsFew(t *testing.T) {
	const rows = 40000
	s, disk := newTextSeries(t, 1, rows)
	for _, reverse := range []bool{false, true} {
		evictAll(s, disk)
		n := 0
		for range s.Read(ref[int64](0)).Scan(Range{Reverse: reverse}) {
			n++
		}
		if n != rows || len(disk.scans) > rows/100 || disk.steps > rows*11/10 || s.bytes() > maxGrowth*11/10 {
			t.Errorf("%d rows took %d scans of %d steps, and left %d bytes", n, len(disk.scans), disk.steps, s.bytes())
		}
	}
}

func TestClearDeletesEveryRowWithOneWrite(t *testing.T) {
	s, disk := newTextSeries(t, 100, 3)
	s.evict(0.5)
	disk.reset()
	s.Clear()
	s.flush()
	if rows, _ := s.measure(); rows > 0 || disk.writes != 1 || len(disk.rows.chunks) > 0 || FirstKey(s.Keys, Range{}) != nil {
		t.Errorf("%d writes left %d rows in memory, and %d chunks on the disk", disk.writes, rows, len(disk.rows.chunks))
	}
}

func TestTakingRowsFromTheColdEndLoadsNoOthers(t *testing.T) {
	const rows = 5000
	s, disk := newTextSeries(t, 1, 2*rows)
	evictAll(s, disk)
	long := s.Open(ref[int64](0))
	for at := range long.Scan(Between(0, rows)) {
		long.Delete(at)
	}
	if disk.steps > rows*11/10 || s.total > 2*chunkSize {
		t.Errorf("%d rows took %d steps, and left %d in memory", rows, disk.steps, s.total)
	}
}

func TestPruningALongKeyStepsOverEachRowOnce(t *testing.T) {
	const rows = 10000
	s, disk := newTextSeries(t, 1, rows)
	evictAll(s, disk)
	for !s.Prune(ref[int64](0), rows-1, nil, nil) {
		s.evict(1)
	}
	if disk.writes != rows-1 || disk.steps > rows*11/10 || s.total > 0 {
		t.Errorf("%d deletes took %d steps, and left %d rows in memory", disk.writes, disk.steps, s.total)
	}
}

// The model tests have no key so long that it is read through a cursor, or pruned in steps.
func TestLongKeyMatchesItsModel(t *testing.T) {
	const span = 1500
	random, k := rand.New(rand.NewPCG(1, 2)), ref[int64](0)
	s, _ := newTextSeries(t, 1, span)
	model := map[int64]string{}
	for time := range int64(span) {
		model[time] = "row"
	}
	var oldest int64
	change := func(time int64) {
		if v := []string{"", "a", "b", "spare"}[random.IntN(4)]; v == "" {
			s.Write(k).Delete(ByTime(time))
			delete(model, time)
		} else {
			s.Write(k).Put(ByTime(time), ref(v))
			model[time] = v
		}
	}
	for round := range 150 {
		for range 100 {
			change(oldest - 20 + random.Int64N(span))
		}
		if s.evict(random.Float64()); round%10 == 0 {
			oldest += random.Int64N(span / 2)
			spare := func(v types.Ptr) bool { return *types.As[string](v) == "spare" }
			for !s.Prune(k, oldest, spare, func(types.Ptr) {}) {
				s.evict(random.Float64())
			}
			times := slices.Sorted(maps.Keys(model))
			n, _ := slices.BinarySearch(times, oldest)
			for i, time := range times[:n] {
				if i < n-1 || model[time] != "spare" {
					delete(model, time)
				}
			}
		}
		for range 3 {
			s.growth = random.Int64N(2) * maxGrowth
			step, next := random.Int64N(2)*2-1, oldest-span+random.Int64N(3*span)
			start := AtTime(next)
			if random.IntN(3) == 0 {
				start, next = Bound{}, oldest-step*2*span
			}
			advance := func() {
				for model[next] == "" && (next-oldest)*step < 2*span {
					next += step
				}
			}
			for at, v := range s.Open(k).Scan(from(start, step < 0)) {
				if advance(); at.Time != next || *types.As[string](v) != model[next] {
					t.Fatalf("round %d: a scan gives %d=%s, want %d=%s", round, at.Time, *types.As[string](v), next, model[next])
				}
				if next += step; random.IntN(8) == 0 {
					change(min(max(next+random.Int64N(20)-10, oldest-20), oldest+span))
				}
			}
			if advance(); model[next] != "" {
				t.Fatalf("round %d: a scan has missed %d", round, next)
			}
		}
	}
}

func TestQueueLoadsTheKeysOfDueRowsTogether(t *testing.T) {
	const due = 600
	q, _ := onDisk(t, func(set *Set) *Queue[struct{}] {
		return NewKeyQueue(set, "timers", Order{Time: true, Key: types.Int64Key}, "test")
	})
	for time := range int64(2 * due) {
		q.Put(SortKey{Time: time, Key: ref(-time)}, struct{}{})
	}
	var loads, loaded int64
	for time := range int64(due) {
		q.LoadAhead(due, func(keys types.Column, rows types.Selection) {
			for loads++; len(rows) > 0; rows, loaded = rows[1:], loaded+1 {
				if k := *types.As[int64](keys.At(rows[0])); k != -loaded {
					t.Fatalf("key %d is loaded, want %d", k, -loaded)
				}
			}
		})
		if q.Remove(SortKey{Time: time, Key: ref(-time)}); loaded <= time {
			t.Fatalf("row %d was not loaded", time)
		}
	}
	if loads != 3 || loaded != due {
		t.Errorf("%d loads had %d keys, want 3 and %d", loads, loaded, due)
	}
}
