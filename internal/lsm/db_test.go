package lsm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// A disk makes files in memory.
type disk struct {
	open, reads, hints atomic.Int64
	cold               bool
	beforeRead         func(size int) error
}

type file struct {
	*disk
	data []byte
}

func (f *file) Write(p []byte) (int, error) {
	f.data = append(f.data, p...)
	return len(p), nil
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if f.reads.Add(1); f.beforeRead != nil {
		if err := f.beforeRead(len(p)); err != nil {
			return 0, err
		}
	}
	return bytes.NewReader(f.data).ReadAt(p, offset)
}

func (f *file) ReadCached([]byte, int64) (done, cold bool) { return false, f.cold }

func (f *file) WillNeed(_, _ int64) { f.hints.Add(1) }

func (f *file) Close() error {
	f.open.Add(-1)
	return nil
}

func (k *disk) newDB(t *testing.T, memory int) *DB {
	d := New(Config{MemoryBytes: memory, Counters: new(Counters), Create: func() (File, error) {
		k.open.Add(1)
		return &file{disk: k}, nil
	}})
	t.Cleanup(func() {
		d.Close()
		if c := d.cfg.Counters; k.open.Load() != 0 || c.DiskBytes.Load() != 0 || c.MemoryBytes.Load() != 0 {
			t.Errorf("Close has left %d files, %d bytes on disk and %d in memory", k.open.Load(), c.DiskBytes.Load(), c.MemoryBytes.Load())
		}
	})
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// settle flushes, and waits for the compactions. It must be in a bubble.
func settle(t *testing.T, d *DB) {
	s, err := d.Snapshot()
	must(t, err)
	synctest.Wait()
	s.Release()
}

func numbered(i int) []byte { return fmt.Appendf(nil, "key%09d", i) }

func fill(d *DB, from, end, step int) error {
	for i := from; i < end; i += step {
		if err := d.Set(numbered(i), len(numbered(i)), make([]byte, 100)); err != nil {
			return err
		}
	}
	return nil
}

// The rows fill runs of several partitions. Memory is for all the pages, some or none.
func TestAgainstModel(t *testing.T) {
	for seed, memory := range []int{1, 160 << 10, 400 << 10} {
		d, rng, model := new(disk).newDB(t, memory), rand.New(rand.NewPCG(uint64(seed), 1)), map[string]string{}
		const groups, members = 3000, 8
		pad := strings.Repeat("-", 150) // Long separators fill an index page soon.
		group := func() string { return fmt.Sprintf("%04d%s", rng.IntN(groups), pad) }
		for step := range 40_000 {
			g := group()
			key := g + fmt.Sprint(rng.IntN(members))
			if g[3]%2 == 0 {
				key = g
			}
			switch n := rng.IntN(1000); {
			case n < 650:
				model[key] = strings.Repeat(fmt.Sprint(step), rng.IntN(40))
				must(t, d.Set([]byte(key), len(g), []byte(model[key])))
			case n < 800:
				delete(model, key)
				must(t, d.Delete([]byte(key), len(g)))
			case n < 802:
				prefix := g[:2+rng.IntN(3)]
				maps.DeleteFunc(model, func(k, _ string) bool { return strings.HasPrefix(k, prefix) })
				must(t, d.DeletePrefix([]byte(prefix)))
			case n < 803:
				from, to := min(g, group()), max(g, group())
				checkScan(t, d, model, slices.Sorted(maps.Keys(model)), nil, from, to, rng.IntN(2) == 0)
			case key == g:
				got, found := "", false
				must(t, d.Get([]byte(key), func(v []byte) { got, found = string(v), true }))
				if want, ok := model[key]; got != want || found != ok {
					t.Fatalf("seed %d, step %d: Get(%.4s) = %.9q, %t, want %.9q, %t", seed, step, key, got, found, want, ok)
				}
			default:
				var keys []string
				for member := range members {
					keys = append(keys, g+fmt.Sprint(member))
				}
				checkScan(t, d, model, keys, []byte(g), key[:len(g)+rng.IntN(2)], g+"7", rng.IntN(2) == 0)
			}
		}
		d.mu.Lock()
		partitions := len(d.runs[len(d.runs)-1].partitions)
		if d.mu.Unlock(); partitions < 2 {
			t.Errorf("seed %d: the oldest run has %d partitions", seed, partitions)
		}
	}
}

func checkScan(t *testing.T, d *DB, model map[string]string, candidates []string, group []byte, from, to string, reverse bool) {
	t.Helper()
	want := slices.DeleteFunc(candidates, func(k string) bool { _, ok := model[k]; return !ok || k < from || k >= to })
	if reverse {
		slices.Reverse(want)
	}
	var got []string
	must(t, d.Scan(group, []byte(from), []byte(to), reverse, func(k, v []byte) bool {
		got = append(got, string(k))
		return string(v) == model[string(k)]
	}))
	if !slices.Equal(got, want) {
		t.Fatalf("Scan(%.4s, %.4s, %t) gave %d rows that are not the %d wanted", from, to, reverse, len(got), len(want))
	}
}

func TestALookupIsOneReadAndAMissIsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k disk
		d := k.newDB(t, 64<<20)
		for first := range 4 {
			must(t, fill(d, first, 40_000, 8<<(2*first)))
			settle(t, d)
		}
		reads := func(key func(i int) []byte) (found int, reads int64) {
			before := k.reads.Load()
			for i := range 1000 {
				must(t, d.Get(key(i*997%5000*8), func([]byte) { found++ }))
			}
			return found, k.reads.Load() - before
		}
		if found, n := reads(numbered); found != 1000 || n > 1100 || len(d.runs) != 4 {
			t.Errorf("%d of 1000 keys were found in %d runs, with %d reads", found, len(d.runs), n)
		}
		if found, n := reads(func(i int) []byte { return numbered(i + 7) }); found != 0 || n > 100 {
			t.Errorf("%d missing keys were found, with %d reads", found, n)
		}
	})
}

func TestAScanOfASmallGroupIsOneRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const groups, rows = 2000, 3
		var k disk
		d := k.newDB(t, 64<<20)
		for i := range groups * rows {
			group := numbered(i / rows)
			must(t, d.Set(append(group, byte(i%rows)), len(group), make([]byte, 250)))
		}
		settle(t, d)
		before, found := k.reads.Load(), 0
		for i := range groups {
			group := numbered(i * 997 % groups)
			must(t, d.Scan(group, group, successor(group), i%2 == 0, func(_, _ []byte) bool { found++; return true }))
		}
		if reads := k.reads.Load() - before; found != groups*rows || reads > groups {
			t.Errorf("%d scans found %d rows, with %d reads", groups, found, reads)
		}
	})
}

func TestPagesAreKeptWithinTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const memory = 300 << 10
		d := new(disk).newDB(t, memory)
		must(t, fill(d, 0, 150_000, 1))
		settle(t, d)
		if used, oldest := d.cfg.Counters.MemoryBytes.Load(), d.runs[len(d.runs)-1]; used > memory || used < memory*3/4 || oldest.partitions[len(oldest.partitions)-1].filter.pinned != nil {
			t.Errorf("%d bytes of %d are used, and the filters should not all fit", used, memory)
		}
	})
}

func TestDeletedRowsLeaveTheDisk(t *testing.T) {
	for name, del := range map[string]func(*DB) error{
		"by prefix": func(d *DB) error { return d.DeletePrefix([]byte("key")) },
		"one by one": func(d *DB) (err error) {
			for i := range 20_000 {
				err = errors.Join(err, d.Delete(numbered(i), len(numbered(i))))
			}
			return err
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := new(disk).newDB(t, 4<<20)
			must(t, fill(d, 0, 20_000, 1))
			settle(t, d)
			full := d.cfg.Counters.DiskBytes.Load()
			must(t, del(d))
			if settle(t, d); d.cfg.Counters.DiskBytes.Load() > full/4 {
				t.Errorf("%s: %d bytes of %d are left", name, d.cfg.Counters.DiskBytes.Load(), full)
			}
		})
	}
}

func TestPrefixesThatHideNothingAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := new(disk).newDB(t, 4<<20)
		must(t, fill(d, 0, 5000, 1))
		for window := range 100 {
			must(t, errors.Join(d.Set(fmt.Appendf(nil, "w%03d-key", window+1), 8, nil), d.DeletePrefix(fmt.Appendf(nil, "w%03d", window))))
			settle(t, d)
		}
		prefixes := 0
		for _, r := range d.runs {
			prefixes += len(r.dropped)
		}
		if prefixes > minMerge || len(d.runs) > minMerge+1 {
			t.Errorf("%d runs have %d prefixes", len(d.runs), prefixes)
		}
	})
}

func TestWriterWaitsForCompactionsUntilTheyEndOrFail(t *testing.T) {
	for _, outcome := range []error{nil, errors.New("bad sector")} {
		synctest.Test(t, func(t *testing.T) {
			gate := make(chan struct{})
			k := &disk{beforeRead: func(size int) error {
				if size < blockBytes/2 { // Compactions read blocks, and flushes do not.
					return nil
				}
				<-gate
				return outcome
			}}
			d, done := k.newDB(t, 1), make(chan error, 1)
			go func() { done <- fill(d, 0, 3*maxRuns*600, 1) }()
			synctest.Wait()
			d.mu.Lock()
			reached := len(d.runs)
			d.mu.Unlock()
			close(gate)
			if err := <-done; !errors.Is(err, outcome) || reached != maxRuns {
				t.Fatalf("reached %d runs, then got %v, want %v", reached, err, outcome)
			}
		})
	}
}

func TestReadsAreStartedEarlyOnlyWhileTheyMissThePageCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k disk
		d := k.newDB(t, 64<<20)
		must(t, fill(d, 0, 20_000, 1))
		settle(t, d)
		var keys [][]byte
		for i := range 200 {
			keys = append(keys, numbered(100*i))
		}
		batch := func() (hints int64) {
			d.Prefetch(slices.Values(keys))
			for _, key := range keys {
				must(t, d.Get(key, func([]byte) {}))
			}
			return k.hints.Swap(0)
		}
		if hints := batch() + batch(); hints != 0 {
			t.Errorf("%d reads were started early from the page cache", hints)
		}
		k.cold = true
		if batch(); batch() != 200 {
			t.Error("reads from the disk were not started early")
		}
	})
}
