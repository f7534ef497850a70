package state_test

import (
	"slices"
	"testing"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A watchedDisk notes the keys that are looked up.
type watchedDisk struct {
	state.Disk
	read []string
}

func (d *watchedDisk) Get(key []byte, found func([]byte)) error {
	d.read = append(d.read, string(key))
	return d.Disk.Get(key, found)
}

func TestLoadReadsEachColdKeyOnceAndInOrder(t *testing.T) {
	const stored, wanted = 150, 200
	var m *state.Map
	r := newRig(t, roomy, func(set *state.Set) { m = newNumbers(set) })
	for k := range int64(stored) {
		m.Put(ptr(k), ptr(-k), 0)
	}
	r.checkpoint()
	r.restore()
	disk := &watchedDisk{Disk: r.backend.(state.Disk)}
	r.check(r.set.Attach(disk, r.budget, true))

	var keys []int64
	var rows types.Selection
	for i := range int64(2 * wanted) {
		keys, rows = append(keys, i*77%wanted), append(rows, int32(i))
	}
	for range 2 {
		if m.Load(types.ColumnOf(keys), rows); len(disk.read) != wanted {
			t.Fatalf("Load has read %d keys, want %d", len(disk.read), wanted)
		}
	}
	for _, k := range keys {
		if ref := m.Ref(ptr(k)); ref.Present != (k < stored) || ref.Present && number(ref.Value) != -k {
			t.Fatalf("key %d has %d, %t", k, number(ref.Value), ref.Present)
		}
	}
	if len(disk.read) != wanted || !slices.IsSorted(disk.read) {
		t.Errorf("%d keys were read, want %d in order", len(disk.read), wanted)
	}
	if u := r.set.Usage()[0]; u.Misses != wanted || u.Hits != wanted {
		t.Errorf("%d misses and %d hits, want %d of each", u.Misses, u.Hits, wanted)
	}
}
