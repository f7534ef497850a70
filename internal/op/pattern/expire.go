package pattern

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// How partial matches time out, and how the events that none needs are deleted.

// expire ends the partial matches whose limits are no later than now. It takes one limit
// at a time, since the matches that this releases may skip those with a later one. So it
// is the same however the watermark moves.
func (m *matcher) expire(k types.Ptr, p *progress, now int64) {
	for m.Within > 0 && len(p.partials) > 0 && p.partials[0].began+m.Within <= now {
		began, n := p.partials[0].began, 0
		for ; n < len(p.partials) && p.partials[n].began == began; n++ {
			if one := &p.partials[n]; m.canEnd(one) {
				p.await(*one)
			} else if !one.matched {
				m.emit(m.timedOut, k, one, began+m.Within)
			}
		}
		p.partials = dropFirst(p.partials, n)
		m.release(k, p, began+m.Within)
	}
}

func (m *matcher) fireTimers(watermark int64) {
	limit := state.Add(watermark, -m.Within)
	for m.timers.FirstTime() < limit {
		m.timers.LoadAhead(limit, m.load)
		at, _, _ := m.timers.First()
		own := m.timers.Remove(at)
		row := m.keys.Ref(at.Key)
		p := types.As[progress](row.Value)
		m.view.use(at.Key)
		m.expire(at.Key, p, state.Add(watermark, -1))
		p.timer = false
		m.store(at.Key, row)
		if m.timerKeys.Free(own); m.op.Fired() {
			return
		}
	}
}

// finish emits, at the end of the input, the matches that wait in a pattern with no limit.
func (m *matcher) finish() {
	for k := range m.keys.Keys(state.Range{}) {
		row := m.keys.Ref(k)
		p := types.As[progress](row.Value)
		for _, one := range p.partials {
			if m.canEnd(&one) {
				p.await(one)
			}
		}
		p.partials = nil
		m.view.use(k)
		m.release(k, p, ownTime)
		if m.store(k, row); m.op.Fired() {
			return
		}
	}
}

// store ends a change to the progress of a key.
func (m *matcher) store(k types.Ptr, row state.Ref) {
	p := types.As[progress](row.Value)
	needed := p.next
	if len(p.partials) > 0 {
		needed = p.partials[0].start // No match waits unless one of these began before it.
	} else {
		p.credit = 0
	}
	if needed > p.oldest {
		m.prune(k, needed)
		p.oldest = needed
	}
	if p.credit < -leastSweep {
		m.sweep(k, p)
	}
	if m.Within > 0 && len(p.partials) > 0 && !p.timer {
		p.timer = true
		m.timers.Put(state.SortKey{Time: p.partials[0].began, Key: k}, struct{}{})
	}
	if len(p.partials) > 0 || p.timer {
		m.keys.Save(row)
	} else {
		m.keys.Remove(row)
	}
	m.view.use(nil)
}

// prune deletes the events with numbers below one.
func (m *matcher) prune(k types.Ptr, below int64) {
	if m.notifier.Watched(k) {
		for at := range m.view.open().Scan(state.Range{High: state.PastTime(below)}) {
			m.notifier.Changed(m.queryRow(at.Time, nil))
		}
	}
	for done := false; !done; {
		done = m.events.Prune(k, below, nil, func(e event) { m.values.Free(e.Value) })
	}
	m.view.use(k)
}

// leastSweep is how many links a key gains before its events are worth a sweep.
const leastSweep = 256

// sweep deletes the events that no partial match leads to, of which an old one may be
// followed by any number. The next sweep waits for twice as many new links as this one
// follows, so it costs a constant for each.
func (m *matcher) sweep(k types.Ptr, p *progress) {
	reached := map[int64][]int32{} // the links, by event, that the scan has yet to come to
	for _, list := range [...][]partial{p.partials, p.waiting} {
		for _, one := range list {
			reached[one.last.event] = append(reached[one.last.event], one.last.link)
		}
	}
	p.credit = 0
	rows, watched := m.view.open(), m.notifier.Watched(k)
	for at, e := range rows.Scan(state.Range{Reverse: true}) {
		links := reached[at.Time]
		if len(links) == 0 {
			if rows.Delete(at); watched {
				m.notifier.Changed(m.queryRow(at.Time, nil))
			}
			continue
		}
		delete(reached, at.Time)
		slices.Sort(links)
		for _, i := range slices.Compact(links) {
			previous := e.links[i].previous
			reached[previous.event] = append(reached[previous.event], previous.link)
			p.credit += 2
		}
	}
}

// query lists a key's events.
func (m *matcher) query(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
	r := state.Range{Reverse: f.Reverse}
	if first, _, err := state.DecodeTime(f.Entry); err == nil && f.Reverse {
		r.High = state.AtTime(first)
	} else if err == nil {
		r.Low = state.AtTime(first)
	}
	for at, e := range m.events.Read(k).Scan(r) {
		if !yield(m.queryRow(at.Time, e.Value)) {
			return
		}
	}
}

func (m *matcher) queryRow(number int64, v types.Ptr) queryable.Row {
	return queryable.Row{Entry: state.AppendTime(nil, number), Value: m.notifier.Value(v), Deleted: v == nil}
}
