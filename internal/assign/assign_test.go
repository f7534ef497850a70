package assign

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// A group follows its assignments as instances do, with copies that catch up between rounds.
type group struct {
	t        *testing.T
	units    []Unit
	settings Settings
	members  []Member
	round    int32
	ends     map[int]int64
	moves    int
}

func (g *group) stateful(task int) bool {
	for _, u := range g.units {
		if task -= u.Tasks; task < 0 {
			return u.Stateful
		}
	}
	return false
}

// rebalance runs one round, and reports whether a member would ask for another.
func (g *group) rebalance() (shares []Share, again bool) {
	g.round++
	shares = Assign(g.units, g.members, g.settings)
	warming := 0
	for m, share := range shares {
		warming += len(share.Warming)
		for _, task := range share.Active {
			g.check(m, task)
		}
	}
	if warming > g.settings.MaxWarmups {
		g.t.Fatalf("%d tasks are warming up", warming)
	}
	for m, share := range shares {
		member := &g.members[m]
		released := slices.DeleteFunc(slices.Clone(member.Owned), func(task int) bool { return slices.Contains(share.Active, task) })
		g.moves, again = g.moves+len(released), again || len(released)+len(share.Warming) > 0
		member.Owned, member.Ready, member.Since = share.Active, share.Standby, g.round
		for _, task := range share.Active {
			g.ends[task] += 100 * g.settings.AcceptableLag
		}
	}
	for m, share := range shares {
		for _, task := range slices.Concat(share.Active, share.Standby) {
			if g.stateful(task) {
				g.members[m].Copies[task] = g.ends[task]
			}
		}
	}
	return shares, again
}

func (g *group) check(m, task int) {
	for other, member := range g.members {
		if other != m && slices.Contains(member.Owned, task) {
			g.t.Fatalf("task %d went to member %d while %d owned it", task, m, other)
		}
		if member.Copies[task] > g.members[m].Copies[task]+g.settings.AcceptableLag && !slices.Contains(g.members[m].Ready, task) {
			g.t.Fatalf("task %d went to member %d, which is far behind %d", task, m, other)
		}
	}
}

func (g *group) settle() []Share {
	for range 200 {
		if shares, again := g.rebalance(); !again {
			return shares
		}
	}
	g.t.Fatal("the group does not settle")
	return nil
}

func (g *group) checkSettled(shares []Share) {
	actives, standbys, first := map[int]int{}, map[int]int{}, 0
	for _, u := range g.units {
		counts := make([]int, len(shares))
		for m, share := range shares {
			for task := first; task < first+u.Tasks; task++ {
				if slices.Contains(share.Active, task) {
					counts[m], actives[task] = counts[m]+1, actives[task]+1
				} else if slices.Contains(share.Standby, task) {
					standbys[task]++
				}
			}
		}
		if first += u.Tasks; slices.Max(counts)-slices.Min(counts) > 1 {
			g.t.Fatalf("a unit is spread as %v", counts)
		}
	}
	for task := range first {
		want := 0
		if g.stateful(task) {
			want = min(g.settings.Standbys, len(shares)-1)
		}
		if actives[task] != 1 || standbys[task] != want {
			g.t.Fatalf("task %d is active %d times, with %d standbys", task, actives[task], standbys[task])
		}
	}
	var totals []int
	for _, share := range shares {
		totals = append(totals, len(share.Active))
	}
	if slices.Max(totals)-slices.Min(totals) > 1 {
		g.t.Fatalf("the tasks are spread as %v", totals)
	}
	moves := g.moves
	if _, again := g.rebalance(); again || g.moves > moves {
		g.t.Fatal("a rebalance with no change moved a task")
	}
}

func TestGroupsSettleEvenlyAndSafely(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			g := &group{t: t, ends: map[int]int64{}, settings: Settings{Standbys: random.IntN(3), MaxWarmups: 1 + random.IntN(3), AcceptableLag: 10}}
			for range 1 + random.IntN(4) {
				g.units = append(g.units, Unit{Tasks: 1 + random.IntN(12), Stateful: random.IntN(3) > 0})
			}
			for range 12 {
				if m := random.IntN(6); m < len(g.members) && len(g.members) > 1 {
					g.members = slices.Delete(g.members, m, m+1)
				} else {
					g.members = slices.Insert(g.members, random.IntN(len(g.members)+1), Member{Copies: map[int]int64{}})
				}
				if random.IntN(3) == 0 {
					g.rebalance() // The next change comes before it has settled.
				} else {
					g.checkSettled(g.settle())
				}
			}
		})
	}
}

func TestANewMemberTakesOnlyItsShare(t *testing.T) {
	g := &group{t: t, ends: map[int]int64{}, units: []Unit{{12, true}}, settings: Settings{MaxWarmups: 2, AcceptableLag: 10}}
	for n := 1; n <= 4; n++ {
		g.members, g.moves = append(g.members, Member{Copies: map[int]int64{}}), 0
		if g.settle(); n > 1 && g.moves != 12/n {
			t.Errorf("member %d moved %d tasks", n, g.moves)
		}
	}
}

func TestTasksGoBackToTheirState(t *testing.T) {
	members := []Member{{Copies: map[int]int64{1: 500, 2: 500}}, {Copies: map[int]int64{0: 500, 3: 500}}}
	for m, share := range Assign([]Unit{{4, true}}, members, Settings{AcceptableLag: 1000}) {
		if want := slices.Sorted(maps.Keys(members[m].Copies)); !slices.Equal(share.Active, want) {
			t.Errorf("member %d got %v, want %v", m, share.Active, want)
		}
	}
}

func TestTheNewerOfTwoClaimsStands(t *testing.T) {
	members := []Member{{Owned: []int{0, 7}, Since: 3}, {Owned: []int{0}, Since: 5}}
	if got, want := Assign([]Unit{{1, false}}, members, Settings{}), []Share{{}, {Active: []int{0}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
