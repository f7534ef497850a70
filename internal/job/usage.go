package job

import (
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/state"
)

// Usage adds up each store's figures over the snapshots of all tasks, in the
// order of their names, and returns Pebble's beside them.
func (j *Job) Usage(snapshots []Snapshot) (stores []state.Usage, lsm backend.Stats) {
	for _, s := range snapshots {
		for _, u := range s.usage {
			i, found := slices.BinarySearchFunc(stores, u.Name, func(u state.Usage, name string) int { return strings.Compare(u.Name, name) })
			if !found {
				stores = slices.Insert(stores, i, state.Usage{Name: u.Name})
			}
			sum := &stores[i]
			sum.Rows += u.Rows
			sum.Bytes += u.Bytes
			sum.Hits += u.Hits
			sum.Misses += u.Misses
			sum.Writes += u.Writes
		}
	}
	if j.backends != nil {
		lsm = j.backends.Stats()
	}
	return stores, lsm
}
