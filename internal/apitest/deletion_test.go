package apitest_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// An accumulator that changes in place, and whose old value is wanted, lets the cache flush after
// each record of a batch. It then lets go of rows that have expired or emptied.
func TestNoUpdateIsLostWhenTheCacheFlushesADeleteWithinABatch(t *testing.T) {
	const ttl = 3
	var (
		in     = millrace.Topic[string, []int]{Name: "in", Watermark: millrace.InOrder()}
		visits = millrace.Store[int, []int]{Name: "visits", TTL: ttl * time.Millisecond}
		groups = millrace.Store[int, []int]{Name: "groups", DeleteEmpty: true}
	)
	groupOf := func(id int, visits []int) (int, int) { return (id + len(visits)) % 16, id }
	add := func(_ int, ids []int, id int) []int { return slices.Sorted(slices.Values(append(ids, id))) }
	remove := func(_ int, ids []int, id int) []int {
		return slices.DeleteFunc(ids, func(n int) bool { return n == id })
	}

	topology := millrace.NewTopology()
	ids := millrace.FlatMap(millrace.Read(topology, in), func(_ string, ids []int) []int { return ids })
	rows := millrace.Aggregate(millrace.Rekey(ids, func(_ string, id int) int { return id }), visits, add)
	millrace.Changes(millrace.AggregateGroups(millrace.GroupBy(rows, groupOf), groups, add, remove)).
		Write(millrace.Topic[int, millrace.Change[[]int]]{Name: "out"})

	d := millracetest.New(t, topology, millracetest.Config{Partitions: 1, Backend: millrace.Memory, Cache: true, CacheBytes: 2000})
	r, want, last := rand.New(rand.NewPCG(1, 2)), map[int][]int{}, map[int]int{}
	for now := range 300 {
		maps.DeleteFunc(want, func(id int, _ []int) bool { return last[id]+ttl <= now })
		batch := r.Perm(40)[:1+r.IntN(12)]
		for _, id := range batch {
			want[id], last[id] = append(want[id], id), now
		}
		millracetest.InputOf(d, in).Put("", batch, time.UnixMilli(int64(now)))
		if got := millracetest.Rows(d, visits); !maps.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("at %d the rows are %v, want %v", now, got, want)
		}
		if now%10 != 9 {
			continue
		}
		d.Commit()
		wantGroups := map[int][]int{}
		for id, visits := range want {
			group, _ := groupOf(id, visits)
			wantGroups[group] = add(group, wantGroups[group], id)
		}
		if got := millracetest.Rows(d, groups); !maps.EqualFunc(got, wantGroups, slices.Equal) {
			t.Fatalf("at %d the groups are %v, want %v", now, got, wantGroups)
		}
	}
}
