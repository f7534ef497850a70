package state_test

import (
	"slices"
	"testing"

	"github.com/millrace-streams/millrace/internal/state"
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

func TestLoadKeysReadsEachColdKeyOnceAndInOrder(t *testing.T) {
	const stored, wanted = 150, 200
	var m *state.Map[int64, int64]
	r := newRig(t, roomy, func(set *state.Set) { m = state.NewMap(set, schemaOf[int64, int64]("m")) })
	for k := range int64(stored) {
		m.Put(k, -k, 0)
	}
	r.checkpoint()
	r.restore()
	disk := &watchedDisk{Disk: r.backend.(state.Disk)}
	r.check(r.set.Attach(disk, r.budget, true))

	var keys []int64
	for i := range int64(2 * wanted) {
		keys = append(keys, i*77%wanted)
	}
	hints := make([]state.Hint, len(keys))
	if !m.Locate(keys, hints) {
		t.Fatal("keys that are all on the disk are not cold")
	}
	m.LoadKeys(slices.Values(keys))
	if m.Locate(keys, hints) {
		t.Fatal("they are still cold")
	}
	for i, k := range keys {
		if ref := m.Hinted(k, hints[i]); ref.Present != (k < stored) || ref.Present && ref.Value != -k {
			t.Fatalf("key %d has %+v", k, ref.Row)
		}
	}
	if len(disk.read) != wanted || !slices.IsSorted(disk.read) {
		t.Errorf("%d keys were read, want %d in order", len(disk.read), wanted)
	}
	if u := r.set.Usage()[0]; u.Misses != wanted || u.Hits != wanted {
		t.Errorf("%d misses and %d hits, want %d of each", u.Misses, u.Hits, wanted)
	}
}
