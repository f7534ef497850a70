package window

import (
	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// openSummary makes the ready aggregators the operator's Fold. It returns nil if there are none.
func (w *operator) openSummary() *aggregator.Task {
	if w.Summary == nil {
		return nil
	}
	summary := w.Summary.InTask(w.op, w.Fold.In, w.openMembers)
	fold := summary.Fold()
	if w.Summary.KeepsMembers() && !w.Merges() {
		fold.Merge = nil // Slices would each need members of their own.
	}
	w.Fold = fold.InTask(w.op)
	w.finisher = aggregator.Results{Plan: w.Summary, Key: w.keyType, WantsOld: w.Spec.WantsOld || !w.EveryUpdate}.InTask(w.op)
	return summary
}

// showResults has those who read the store get results in the place of accumulators.
func (w *operator) showResults(rows *Rows) {
	each := rows.Each
	w.notifier.Result, rows.Value = w.Summary.Query, w.Summary.Result
	rows.Each = func(visit visitor) {
		each(func(k types.Ptr, start, end int64, acc types.Ptr) { visit(k, start, end, w.Summary.Inspect(acc)) })
	}
}

// finishPane gives a pane its result, and reports whether it is to be emitted.
func (w *operator) finishPane(key types.Ptr, pane *Pane, m *task.Meta) bool {
	if !w.Panes.Subscribed() {
		return false
	}
	acc := pane.Value
	if pane.Value = w.Summary.Result.New(); pane.Retraction || w.Out.Subscribed() {
		return w.Summary.Finish(pane.Value, acc) == nil // A failure has been reported.
	}
	return w.finisher.Report(pane.Value, key, acc, m) != nil
}
