package backend

import "testing"

func has(tb testing.TB, d *database, key int) (found bool) {
	tb.Helper()
	must(tb, d.Get(numbered(key), func([]byte) { found = true }))
	return found
}

// Keys are written below and above where the key filter has come, until it is full
// and has been begun again.
func TestAKeyFilterNeverHidesAKey(t *testing.T) {
	const first, rounds = 50_000, 40_000
	d := compacted(t, LSMConfig{MemoryBytes: 1}, 0)
	must(t, fill(d, first, first+20_000))
	d.lsm.cfg.MemoryBytes /= 4 // room for 49,152 keys
	var begun, complete, dropped bool
	for i := range rounds {
		for _, key := range []int{first - 1 - i, 2*first + i} {
			if has(t, d, key) {
				t.Fatalf("key %d is found before it is written", key)
			}
			if i%4 == 0 || complete {
				must(t, d.Set(numbered(key), nil))
			}
		}
		if known := []int{first + i%20_000, first - 1 - i/8*4, 2*first + i/8*4}[i%3]; i%16 == 0 && !has(t, d, known) {
			t.Fatalf("key %d is lost in round %d", known, i)
		}
		begun, complete = begun || d.keyFilter.words != nil && !d.keyFilter.complete, complete || d.keyFilter.complete
		if dropped = complete && d.keyFilter.words == nil; dropped {
			break
		}
	}
	if !begun || !complete || !dropped {
		t.Errorf("begun %v, complete %v, dropped %v", begun, complete, dropped)
	}
}

func TestAKeyFilterSparesPebbleTheLookupsOfNewKeys(t *testing.T) {
	const rows = 10_000
	d := compacted(t, LSMConfig{MemoryBytes: 1}, rows)
	for i := range 2 * missesBeforeFilter {
		has(t, d, rows+i)
	}
	spared := 0
	for i := range rows {
		if !has(t, d, i) {
			t.Fatalf("key %d is lost", i)
		}
		if d.keyFilter.lacks(numbered(rows + i)) {
			spared++
		}
	}
	if spared < rows*98/100 {
		t.Errorf("%d of %d lookups are spared", spared, rows)
	}
}
