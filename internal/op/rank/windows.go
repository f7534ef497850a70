package rank

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Windows is a top-N whose groups are each a millrace.Windowed. It emits a group's top once,
// when its window has closed, and then drops its rows.
type Windows struct {
	Spec

	// Linger is how far past a window's end the watermark is when it has closed.
	Linger int64

	// EndExcluded says that a window's last instant is the one before its end.
	EndExcluded bool
}

type windows struct {
	Windows
	*groups
	keys      resultKeys
	out       *task.Outlet
	open      *state.Queue[struct{}] // the groups, by the ends of their windows
	watermark *int64
	member    types.Ptr // scratch
	meta      task.Meta
}

// Build adds the operator to o's task, and returns the input for the changes of members.
func (s Windows) Build(o *task.Op, out *task.Outlet) task.Consumer {
	g, result := s.open(o), out.Shape().Key
	w := &windows{
		Windows: s, groups: g, keys: resultKeys{g, result, result.New()}, out: out, member: s.Rows.Key.New(),
		open:      state.NewKeyQueue(o.State, s.Name, state.Order{Time: true, Key: s.Group}, "ranked windows"),
		watermark: o.State.Scalar(s.Name+"/watermark", state.MinTime),
	}
	notifier := table.Serve(o, state.Schema{Name: s.Name, Key: s.Group, Value: s.Entry}, g.heads.Keys, w.query)
	o.OnAdvance(w.advance)
	late := func(group types.Ptr) bool {
		closed := w.closed(w.end(group))
		if closed {
			o.Counts.Late++
		}
		return closed
	}
	return g.changes(late, func(g group, u *update, _ *task.Meta) {
		if u.countBefore == 0 {
			w.open.Put(state.SortKey{Time: w.end(u.group), Key: u.group}, struct{}{})
		}
		if notifier.Watched(u.group) {
			notifier.ChangedIn(state.MinTime, state.End)
			if g.Count < u.countBefore {
				notifier.Changed(queryable.Row{Entry: state.AppendTime(nil, u.countBefore), Deleted: true})
			}
		}
	})
}

func (w *windows) end(group types.Ptr) int64 {
	const endField = 2
	return types.As[time.Time](w.groups.Group.Field(group, endField)).UnixMilli()
}

func (w *windows) closed(end int64) bool { return state.Add(end, w.Linger) <= *w.watermark }

func (w *windows) advance(in []int64) int64 {
	*w.watermark = max(*w.watermark, in[0])
	for {
		at, _, ok := w.open.First()
		if !ok || !w.closed(at.Time) {
			break
		}
		if !w.takeBest(at) {
			w.heads.Delete(at.Key)
			w.open.Delete(at)
		}
		if w.op.Fired() {
			break
		}
	}
	return state.Add(*w.watermark, -w.Linger)
}

// takeBest drops the best row that a closed window has left, and emits it if it is in
// the top. It reports false if there is none.
func (w *windows) takeBest(window state.SortKey) bool {
	g := w.edit(window.Key)
	at, entry, ok := g.sorted.Last()
	if !ok {
		g.release()
		return false
	}
	if g.sorted.Delete(at); g.Retracts {
		g.Group.Copy(g.Rows.Key.Field(w.member, 0), window.Key)
		g.ID.Copy(g.Rows.Key.Field(w.member, 1), g.id(entry))
		g.positions.Delete(w.member)
	}
	if g.Emitted == g.N {
		return true
	}
	g.Emitted++
	g.save()
	if w.meta = (task.Meta{Time: window.Time, Watermark: w.op.Watermark}); w.EndExcluded {
		w.meta.Time--
	}
	if g.Ranks {
		w.out.EmitChange(w.keys.ranked(window.Key, g.Emitted), task.Change{New: entry}, &w.meta)
	} else {
		w.out.EmitChange(w.keys.member(window.Key, g.id(entry)), task.Change{New: g.row(entry)}, &w.meta)
	}
	return true
}

// query lists the top of a window that is open, with the ranks as the elements' numbers.
func (w *windows) query(group types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
	var top []types.Ptr
	for _, entry := range w.rows.Read(group).Scan(state.Range{Reverse: true}) {
		if top = append(top, entry); int64(len(top)) == w.groups.N {
			break
		}
	}
	rank, step := int64(1), int64(1)
	if f.Reverse {
		rank, step = int64(len(top)), -1
	}
	if first, _, err := state.DecodeTime(f.Entry); err == nil && (first-rank)*step > 0 {
		rank = first
	}
	for ; 1 <= rank && rank <= int64(len(top)); rank += step {
		if !yield(queryable.Row{Entry: state.AppendTime(nil, rank), Value: w.groups.Entry.Any(top[rank-1])}) {
			return
		}
	}
}
