package table

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A History visits a key's rows with their timestamps, oldest first. An absent one
// ends the row before it. m is as for [View.Lookup].
type History = func(k types.Ptr, m *task.Meta, visit func(v types.Ptr, time int64))

// Replay returns what sends the rows of a table along one of its wires, as the
// changes that would have made them.
func Replay(view *task.Slot[View]) func(*task.Task, *task.Wire) {
	return func(t *task.Task, wire *task.Wire) {
		table, out := view.In(t), wire.BeyondGate(t)
		var m task.Meta
		eachKey(t, table.Keys, func(k types.Ptr) {
			var old types.Ptr
			send := func(row types.Ptr, time int64) {
				if m = (task.Meta{Time: time, Watermark: state.MinTime}); row != nil || old != nil {
					out.EmitChange(k, task.Change{New: row, Old: old}, &m)
				}
				old = row
			}
			if m = (task.Meta{Time: t.Now}); table.History != nil {
				table.History(k, &m, send)
			} else {
				send(table.Lookup(k, state.End, &m))
			}
		})
	}
}

// eachKey visits the keys of several stores once each. It takes them a page at a
// time, so that the state keeps within its budget.
func eachKey(t *task.Task, stores []state.KeyScan, visit func(types.Ptr)) {
	page := make([]types.Ptr, 0, task.BatchSize)
	for i, keys := range stores {
		for rest := (state.Range{}); ; rest.Low = state.PastKey(page[len(page)-1]) {
			page = page[:0]
			for k := range keys(rest) {
				if page = append(page, k); len(page) == cap(page) {
					break
				}
			}
			for _, k := range page {
				task.StopIfCancelled(t.Context)
				t.Beat()
				if !slices.ContainsFunc(stores[:i], func(earlier state.KeyScan) bool {
					return state.FirstKey(earlier, state.Range{Low: state.AtKey(k), High: state.AtKey(k)}) != nil
				}) {
					visit(k)
				}
			}
			if t.State.EnforceBudget(); len(page) < cap(page) {
				break
			}
		}
	}
}

// versionsOf returns the History of a versioned store.
func versionsOf(rows *state.Versioned) History {
	return func(k types.Ptr, _ *task.Meta, visit func(types.Ptr, int64)) {
		ends := state.End
		for _, v := range slices.Collect(rows.Versions(k, state.MinTime, state.End, false)) {
			if ends < v.From {
				visit(nil, ends)
			}
			visit(v.Value, v.From)
			ends = v.To
		}
		if ends != state.End {
			visit(nil, ends)
		}
	}
}
