// Package assign shares tasks among the members of a group. It is a function of
// what the members report, so any of them can lead.
package assign

import (
	"cmp"
	"slices"
)

// A Unit is tasks that do the same work, one for each partition. Tasks are
// numbered through all the units in order.
type Unit struct {
	Tasks    int
	Stateful bool
}

// A Member is what an instance reports when it joins.
type Member struct {
	// Owned are the tasks that it has been given and not yet let go of, and Since
	// is the last generation that gave it any.
	Owned []int `json:"owned,omitempty"`
	Since int32 `json:"since"`

	// Copies says how far its state has come in each task's changelogs.
	Copies map[int]int64 `json:"copies,omitempty"`

	// Ready are the copies that keep up with their changelogs.
	Ready []int `json:"ready,omitempty"`
}

// A Share is what one member is to do. It must let go of any task that it owns
// and is not given, and then join again.
type Share struct {
	Active  []int `json:"active,omitempty"`
	Standby []int `json:"standby,omitempty"`

	// Warming are the Standby tasks that would be active here if they were Ready.
	Warming []int `json:"warming,omitempty"`
}

// Settings are the limits that an assignment keeps to.
type Settings struct {
	Standbys, MaxWarmups int

	// AcceptableLag is how far behind the best a copy may be and still be used.
	AcceptableLag int64
}

const nobody = -1

type assigner struct {
	Settings
	members []Member
	owner   []int   // by task
	best    []int64 // the furthest copy of each
	ready   map[[2]int]bool
	shares  []Share
}

// Assign returns a Share for each member. No task is given to one member while
// another owns it, and none is moved to a member that would first have to restore
// it while another need not.
func Assign(units []Unit, members []Member, s Settings) []Share {
	a := &assigner{Settings: s, members: members, ready: map[[2]int]bool{}, shares: make([]Share, len(members))}
	if len(members) == 0 {
		return nil
	}
	var stateful []bool
	for _, u := range units {
		stateful = append(stateful, slices.Repeat([]bool{u.Stateful}, u.Tasks)...)
	}
	a.survey(len(stateful))

	// The tasks with state are spread first, since they are the ones that weigh.
	targets, load := slices.Clone(a.owner), make([]int, len(members))
	for _, heavy := range []bool{true, false} {
		first := 0
		for _, u := range units {
			if u.Stateful == heavy {
				a.balance(targets[first:first+u.Tasks], first, load)
			}
			first += u.Tasks
		}
	}
	running := make([]int, len(targets))
	for task, target := range targets {
		running[task] = a.place(task, target, stateful[task])
	}
	for task, active := range running {
		if stateful[task] {
			a.addStandbys(task, active)
		}
	}
	return a.shares
}

func (a *assigner) survey(tasks int) {
	a.owner, a.best = slices.Repeat([]int{nobody}, tasks), make([]int64, tasks)
	for m, member := range a.members {
		for _, task := range member.Owned {
			// Of two claims, the older is that of a member which has been left out.
			if task >= 0 && task < tasks && (a.owner[task] == nobody || a.members[a.owner[task]].Since < member.Since) {
				a.owner[task] = m
			}
		}
		for task, position := range member.Copies {
			if task >= 0 && task < tasks {
				a.best[task] = max(a.best[task], position)
			}
		}
		for _, task := range member.Ready {
			a.ready[[2]int{m, task}] = true
		}
	}
}

// balance sets where the tasks of a unit should end up, moving as few as it can.
// targets starts as their owners. load counts each member's tasks so far.
func (a *assigner) balance(targets []int, first int, load []int) {
	held := make([]int, len(a.members))
	for _, m := range targets {
		if m != nobody {
			held[m]++
		}
	}
	// What does not divide evenly goes to the least loaded, and best to those who have it.
	quota, copies := make([]int, len(a.members)), make([]int, len(a.members))
	order := make([]int, len(a.members))
	for m := range order {
		order[m] = m
		for i := range targets {
			if a.warmth(m, first+i) > 0 {
				copies[m]++
			}
		}
	}
	slices.SortStableFunc(order, func(m, n int) int { return cmp.Or(load[m]-load[n], held[n]-held[m], copies[n]-copies[m]) })
	for rank, m := range order {
		if quota[m] = len(targets) / len(order); rank < len(targets)%len(order) {
			quota[m]++
		}
		load[m] += quota[m]
	}

	type move struct{ task, to, warmth int }
	var moves []move
	for i := range targets {
		for m := range a.members {
			if held[m] < quota[m] {
				moves = append(moves, move{i, m, a.warmth(m, first+i)})
			}
		}
	}
	slices.SortStableFunc(moves, func(x, y move) int { return y.warmth - x.warmth })
	for _, move := range moves {
		from := targets[move.task]
		if held[move.to] < quota[move.to] && (from == nobody || held[from] > quota[from]) {
			if from != nobody {
				held[from]--
			}
			targets[move.task] = move.to
			held[move.to]++
		}
	}
}

// warmth ranks a member's state for a task: none, some, or enough.
func (a *assigner) warmth(m, task int) int {
	switch _, has := a.members[m].Copies[task]; {
	case !has:
		return 0
	case a.caughtUp(m, task):
		return 2
	}
	return 1
}

func (a *assigner) caughtUp(m, task int) bool {
	return a.owner[task] == m || a.ready[[2]int{m, task}] || a.best[task]-a.members[m].Copies[task] <= a.AcceptableLag
}

// place gives a task to its target, or to a member that can run it while the
// target warms up. It returns the one that runs it now or next.
func (a *assigner) place(task, target int, stateful bool) (active int) {
	active = target
	if stateful && !a.caughtUp(target, task) {
		if active = a.owner[task]; active == nobody {
			active = a.first(func(m int) bool { return a.caughtUp(m, task) }, func(m, n int) int {
				return len(a.shares[m].Active) - len(a.shares[n].Active)
			})
		}
		if share := &a.shares[target]; a.MaxWarmups > 0 {
			a.MaxWarmups--
			share.Standby, share.Warming = append(share.Standby, task), append(share.Warming, task)
		}
	}
	switch share := &a.shares[active]; {
	case a.owner[task] == nobody || a.owner[task] == active:
		share.Active = append(share.Active, task)
	case stateful:
		share.Standby = append(share.Standby, task) // until its owner has let go
	}
	return active
}

func (a *assigner) addStandbys(task, active int) {
	free := func(m int) bool { return m != active && !slices.Contains(a.shares[m].Standby, task) }
	for range a.Standbys {
		m := a.first(free, func(m, n int) int {
			return cmp.Or(a.warmth(n, task)-a.warmth(m, task), len(a.shares[m].Standby)-len(a.shares[n].Standby))
		})
		if m == nobody {
			return
		}
		a.shares[m].Standby = append(a.shares[m].Standby, task)
	}
}

// first returns the least of the members that are eligible, or nobody.
func (a *assigner) first(eligible func(m int) bool, compare func(m, n int) int) int {
	first := nobody
	for m := range a.members {
		if eligible(m) && (first == nobody || compare(m, first) < 0) {
			first = m
		}
	}
	return first
}
