// Package dedup holds the operators that drop the repeats of a record. They take records
// as they come, so a sort before them makes them go by event time.
package dedup

import (
	"fmt"
	"iter"
	"time"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/op/window"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Spec describes a deduplication.
type Spec struct {
	// Schema is that of the store. Its Key is the input's, which is a record's id.
	state.Schema

	// Members says that an id is a struct of the record's own key and more. The
	// outputs have only that key.
	Members bool

	// For is how near in time a repeat is to its original.
	For int64

	// Lateness is how far behind its watermark a record may be.
	Lateness int64
}

func (s *Spec) kind(of string) string {
	return fmt.Sprintf("%s within %v", of, time.Duration(s.For)*time.Millisecond)
}

// A filter is what both operators have.
type filter struct {
	Spec
	op        *task.Op
	out, late *task.Outlet
	clock     *int64 // the watermark, short of the end
	notifier  table.Notifier
}

func (s Spec) filter(o *task.Op, out, late *task.Outlet) filter {
	return filter{Spec: s, op: o, out: out, late: late, clock: o.State.Scalar(s.Name+"/clock", state.MinTime)}
}

func (f *filter) tick(watermark int64) {
	if watermark != state.End {
		*f.clock = max(*f.clock, watermark)
	}
}

func (f *filter) isLate(m *task.Meta) bool { return m.Time+f.Lateness < max(m.Watermark, *f.clock) }

func (f *filter) refuse(id, v types.Ptr, m *task.Meta) {
	f.op.Counts.Late++
	f.late.Emit(f.ownKey(id), v, m)
}

func (f *filter) ownKey(id types.Ptr) types.Ptr {
	if f.Members {
		return f.Key.Field(id, 0)
	}
	return id
}

// first keeps the ids in a segment for each span of For, which is dropped whole. So an id
// costs one write, and nothing when it is forgotten. Kept records are at least For apart,
// so an id is at most once in a segment, and a repeat finds it in its own or a neighbour.
type first struct {
	filter
	ids *state.Segments

	run, kept types.Selection
	entries   []int32
	batch     task.Batch
}

// First returns the input that passes a record on unless it has passed on another with
// the same id that is less than For before or after it. The Schema's Value is a bool.
func (s Spec) First(o *task.Op, out, late *task.Outlet) task.Consumer {
	f := &first{filter: s.filter(o, out, late), ids: state.NewSegments(o.State, s.Schema, s.kind("ids of first records"))}
	f.notifier = table.Serve(o, s.Schema, f.keys, f.query)
	o.OnAdvance(func(in []int64) int64 {
		f.tick(in[0])
		window.DropBefore(o, f.ids, state.Add(*f.clock, -s.Lateness-2*s.For))
		return in[0]
	})
	return f.consume
}

// consume takes the records in runs that belong to one segment.
func (f *first) consume(b *task.Batch, rows types.Selection) {
	var start int64
	for _, i := range rows {
		m := &b.Meta[i]
		late := f.isLate(m)
		if len(f.run) > 0 && (late || m.Time < start || m.Time-start >= f.For) {
			f.sift(b, start)
		}
		if late {
			f.refuse(b.Record(i))
			continue
		}
		if len(f.run) == 0 {
			start = state.Floor(m.Time, f.For)
		}
		f.run = append(f.run, i)
	}
	if len(f.run) > 0 {
		f.sift(b, start)
	}
}

// sift passes on those records of the run that are no repeats, and empties it.
func (f *first) sift(b *task.Batch, start int64) {
	rows := f.without(f.ids.Find(start+f.For), b, f.without(f.ids.Find(start-f.For), b, f.run))
	if f.run = f.run[:0]; len(rows) == 0 {
		return
	}
	ids := f.ids.Open(start)
	f.entries, f.kept = ids.Entries(f.entries[:0], b.Keys, rows), f.kept[:0]
	added := f.entries[:0]
	for n, entry := range f.entries {
		if row := ids.At(entry); !row.Present {
			row.Present, row.Time, *types.As[bool](row.Value) = true, b.Meta[rows[n]].Time, true
			added, f.kept = append(added, entry), append(f.kept, rows[n])
		}
	}
	ids.SaveAll(added)
	if f.notifier.Watching() {
		for _, i := range f.kept {
			if f.notifier.Watched(b.Keys.At(i)) {
				f.notifier.Changed(queryable.Row{Value: true, Time: b.Meta[i].Time})
			}
		}
	}
	if f.batch = *b; f.Members {
		f.batch.Keys = f.Key.FieldOf(b.Keys, 0)
	}
	f.out.Send(&f.batch, f.kept)
	f.batch = task.Batch{}
}

// without removes from rows, in place, the repeats of the ids in a segment, which may be nil.
func (f *first) without(ids *state.Map, b *task.Batch, rows types.Selection) types.Selection {
	if ids == nil || len(rows) == 0 {
		return rows
	}
	rest := rows[:0]
	found := ids.Locate(b.Keys, rows)
	for n, i := range rows {
		if row := ids.Found(found[n], b.Keys.At(i)); row.Value == nil || max(row.Time-b.Meta[i].Time, b.Meta[i].Time-row.Time) >= f.For {
			rest = append(rest, i)
		}
	}
	return rest
}

func (f *first) keys(r state.Range) iter.Seq[types.Ptr] {
	var scans []state.KeyScan
	for _, ids := range f.ids.Scan(state.Range{}) {
		scans = append(scans, ids.Keys)
	}
	return state.Union(f.Key, scans...)(r)
}

// query gives the time of the last record of an id that was kept.
func (f *first) query(id types.Ptr, _ *queryable.Filter, yield func(queryable.Row) bool) {
	for _, ids := range f.ids.Scan(state.Range{Reverse: true}) {
		if row := ids.Get(id); row.Value != nil {
			yield(queryable.Row{Value: true, Time: row.Time})
			return
		}
	}
}
