package graph

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Backfill gives the operators that an edit has added the rows of the tables
// upstream of them. It runs before any input is read, with no clock moving.
//
// Tables are replayed one edge at a time, upstream first. A new table passes
// nothing on while it is being filled, and is then replayed in its turn. So each
// edge carries each row once, in its final form, and no saved store sees any.
type Backfill struct {
	plan  *Plan
	added []*Node // those with stores that were not saved

	// subgraphs has, for each edge to be replayed, those that may carry what follows.
	subgraphs map[*Edge][]*Edge
	gates     map[*task.Wire]*task.Gate
}

// replayable reports whether e carries the changes of a table that keeps its rows.
func (e *Edge) replayable() bool { return e.From.Replay != nil }

// consumer returns the node that has e as an input.
func (p *Plan) consumer(e *Edge) *Node {
	return p.nodes[slices.IndexFunc(p.nodes, func(n *Node) bool { return slices.Contains(n.Inputs, e) })]
}

func (b *Backfill) add(table *Edge, subgraph []*Edge) {
	b.subgraphs[table] = append(b.subgraphs[table], subgraph...)
}

// Gates returns the [task.Env.Gates] of the tasks that are to be backfilled: one
// for each edge that is replayed, or that leaves a node which rows can reach.
// b may be nil.
func (b *Backfill) Gates() map[*task.Wire]*task.Gate {
	if b == nil {
		return nil
	}
	if b.gates == nil {
		b.gates = map[*task.Wire]*task.Gate{}
		reached := b.reached()
		for _, n := range b.plan.nodes {
			for _, e := range n.Inputs {
				if _, replayed := b.subgraphs[e]; replayed || slices.Contains(reached, e.From) {
					b.gates[e.Wire] = new(task.Gate)
				}
			}
		}
	}
	return b.gates
}

// reached returns the nodes that may get rows.
func (b *Backfill) reached() (nodes []*Node) {
	for table, subgraph := range b.subgraphs {
		nodes = append(nodes, b.plan.consumer(table))
		for _, e := range subgraph {
			nodes = append(nodes, b.plan.consumer(e))
		}
	}
	return nodes
}

// Stores returns the names of the saved stores that it reads, and of the new ones
// that it may write.
func (b *Backfill) Stores() (read, written []string) {
	var tables []*Node
	for table := range b.subgraphs {
		tables = append(tables, table.From)
	}
	for _, n := range b.reached() {
		if slices.Contains(b.added, n) {
			written = append(written, n.Stores...)
		} else if n.joinsGlobal() {
			read = append(read, n.Stores...)
		}
		for _, e := range n.Inputs {
			if e.Lookup || n.Table {
				tables = append(tables, e.From)
			}
		}
	}
	for seen := map[*Node]bool{}; len(tables) > 0; tables = tables[1:] {
		n := tables[0]
		if seen[n] || !n.Table {
			continue
		}
		if seen[n] = true; !slices.Contains(b.added, n) {
			read = append(read, n.Stores...)
		}
		for _, e := range n.Inputs {
			if !n.keepsResults() {
				tables = append(tables, e.From)
			}
		}
	}
	return read, written
}

// Run backfills tasks, which are given by stage and partition, were built with
// [Backfill.Gates], and have not run yet. now is the wall clock.
func (b *Backfill) Run(tasks [][]*task.Task, now int64) (err error) {
	defer state.Recover(&err)
	r := &backfiller{Backfill: b, tasks: tasks, now: now, begun: map[*Edge]bool{}}
	for _, t := range slices.Concat(tasks...) {
		defer func(own task.Transport) { t.Transport = own }(t.Transport)
		t.Transport = r
	}
	for _, n := range b.plan.nodes {
		for _, e := range n.Inputs {
			r.replay(e)
		}
	}
	for _, gate := range b.gates {
		gate.Closed = false
	}
	return nil
}

// A backfiller runs all the tasks of a Backfill on one goroutine.
type backfiller struct {
	*Backfill
	tasks   [][]*task.Task
	now     int64
	begun   map[*Edge]bool
	waiting []*Node // the consumers of the edges that have begun and not ended
}

// complete does all the replays upstream of a node.
func (r *backfiller) complete(n *Node) {
	for _, up := range r.plan.nodes {
		if n.Follows(up) {
			for _, e := range up.Inputs {
				r.replay(e)
			}
		}
	}
}

func (r *backfiller) replay(table *Edge) {
	subgraph, wanted := r.subgraphs[table]
	if !wanted || r.begun[table] {
		return
	}
	r.begun[table], r.waiting = true, append(r.waiting, r.plan.consumer(table))
	r.complete(table.From)
	// What the rows look up, in a table or a broadcast, comes first unless it is made from them.
	for _, e := range subgraph {
		for _, other := range r.plan.consumer(e).Inputs {
			if (other.Lookup || other.Wire.Broadcast) && !slices.ContainsFunc(r.waiting, other.From.Follows) {
				r.complete(other.From)
			}
		}
	}
	r.waiting = r.waiting[:len(r.waiting)-1]

	for wire, gate := range r.gates {
		gate.Closed = !slices.ContainsFunc(subgraph, func(e *Edge) bool { return e.Wire == wire })
	}
	for _, t := range r.tasks[r.plan.stage[table.From].ID] {
		t.Backfill(r.now, func() { table.From.Replay(t, table.Wire) })
	}
	for _, t := range slices.Concat(r.tasks...) {
		t.Backfill(r.now, t.DrainBackfill)
	}
}

// Acquire implements [task.Transport].
func (*backfiller) Acquire(int, int) *task.Packet { return new(task.Packet) }

// Send implements [task.Transport]. Stages form no cycle, so the receiver is free.
func (r *backfiller) Send(link, to int, p *task.Packet) {
	t := r.tasks[r.plan.Links[link].To.ID][to]
	t.Backfill(r.now, func() { t.Receive(p) })
}
