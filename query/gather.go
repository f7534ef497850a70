package query

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/tap"
)

// A gathering is a page that is being made from those of partitions.
type gathering struct {
	page
	stamped bool
}

func (g *gathering) note(p *page) {
	if g.Expired = g.Expired || p.Expired; g.stamped {
		g.Stamp = g.Stamp.join(p.Stamp)
	} else {
		g.Stamp, g.stamped = p.Stamp, true
	}
}

func (e *errand) expired(q *request, p *page) error {
	return fail(outsideHistory, "store %q has every version only from %s on, and %s is before that; ask for a later time, or give the store a longer History",
		e.store.Name, p.Stamp.HistoryFrom.Format(time.RFC3339Nano), timeOf(q.From).Format(time.RFC3339Nano))
}

// get is lookUp for one key that can be in only one partition, as most are.
func (e *errand) get(ctx context.Context, q *request) (*page, error) {
	home, err := e.store.home(q.Keys[0], e.partitions)
	if err != nil {
		return nil, err
	}
	p, err := e.ask(ctx, home, q)
	if err == nil && p.Expired {
		err = e.expired(q, p)
	}
	return p, err
}

// lookUp returns a row for each of q's Keys that has one, in no order.
func (e *errand) lookUp(ctx context.Context, q request) (*page, error) {
	shares := map[int][][]byte{}
	for _, key := range q.Keys {
		home, err := e.store.home(key, e.partitions)
		if err != nil {
			return nil, err
		}
		if e.store.Placement == tap.Replicated {
			home = anyPartition
		}
		shares[home] = append(shares[home], key)
	}
	var g gathering
	missing, err := e.collect(ctx, q, shares, &g)
	if err == nil && len(missing) > 0 && e.store.Placement == tap.Scattered && e.partitions > 1 {
		for p := range e.partitions {
			shares[p] = missing
		}
		missing, err = e.collect(ctx, q, shares, &g)
	}
	if err == nil && g.Expired && len(missing) > 0 {
		err = e.expired(&q, &g.page)
	}
	return &g.page, err
}

// collect asks partitions for their shares of q's Keys, and returns those of all
// its Keys that g still has no row for.
func (e *errand) collect(ctx context.Context, q request, shares map[int][][]byte, g *gathering) (missing [][]byte, _ error) {
	pages, err := askAll(ctx, slices.Sorted(maps.Keys(shares)), func(ctx context.Context, partition int) (*page, error) {
		share := q
		share.Keys = shares[partition]
		return e.ask(ctx, partition, &share)
	})
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, r := range g.Rows {
		found[string(r.Key)] = true
	}
	for _, p := range pages {
		g.note(p)
		for _, r := range p.Rows {
			if !found[string(r.Key)] {
				found[string(r.Key)] = true
				g.Rows = append(g.Rows, r)
			}
		}
	}
	for _, key := range q.Keys {
		if !found[string(key)] {
			missing = append(missing, key)
		}
	}
	return missing, nil
}

func (e *errand) count(ctx context.Context, q request) (*page, error) {
	partitions, err := e.scope(&q)
	if err != nil {
		return nil, err
	}
	pages, err := askAll(ctx, partitions, func(ctx context.Context, partition int) (*page, error) {
		var sum gathering
		rest := q
		for rest.After = nil; ; {
			p, err := e.ask(ctx, partition, &rest)
			if err != nil {
				return nil, err
			}
			sum.note(p)
			if sum.Count, rest.After = sum.Count+p.Count, p.Next; p.Next == nil {
				return &sum.page, nil
			}
		}
	})
	if err != nil {
		return nil, err
	}
	var g gathering
	for _, p := range pages {
		g.note(p)
		g.Count += p.Count
	}
	if g.Expired {
		return nil, e.expired(&q, &g.page)
	}
	return &g.page, nil
}

// scanRounds is how often a page asks the partitions before it is returned short,
// so that a scan for rows that are far between still answers in time.
const scanRounds = 32

// scan merges the next rows of every partition.
func (e *errand) scan(ctx context.Context, q request) (*page, error) {
	at, err := decodeCursor(q.After, e.partitions)
	partitions := at.partitions
	if err == nil && partitions == nil {
		partitions, err = e.scope(&q)
	}
	if err != nil {
		return nil, err
	}
	if q.Local && e.store.Placement != tap.Replicated {
		at.partitions = partitions
	}
	limit, rounds := cmp.Or(q.Limit, maxRows), scanRounds
	if q.Committed {
		rounds = 2 // each may wait for a commit
	}
	var g gathering
	for ; rounds > 0; rounds-- {
		// Hashing deals keys out evenly, but all the rows of one key are together.
		if q.After, q.Limit = at.place, limit-len(g.Rows); e.store.Kind == tap.KeyValue {
			q.Limit = min(q.Limit, 2*q.Limit/max(len(partitions), 1)+16)
		}
		if at.place, err = e.merge(ctx, partitions, q, &g); err != nil {
			return nil, err
		}
		if len(g.Rows) > limit {
			g.Rows, at.place = g.Rows[:limit], g.Rows[limit-1].place
		}
		if at.place == nil || len(g.Rows) == limit {
			break
		}
	}
	g.Next = at.encode()
	g.resume = func(last *row) []byte { return cursor{at.partitions, last.place}.encode() }
	return &g.page, nil
}

// merge adds to g the rows up to the first place at which a partition has stopped,
// and returns that place, or nil if all have come to their ends.
func (e *errand) merge(ctx context.Context, partitions []int, q request, g *gathering) (frontier []byte, _ error) {
	pages, err := askAll(ctx, partitions, func(ctx context.Context, partition int) (*page, error) { return e.ask(ctx, partition, &q) })
	if err != nil {
		return nil, err
	}
	for _, p := range pages {
		if g.note(p); p.Next != nil && (frontier == nil || q.order(p.Next, frontier) < 0) {
			frontier = p.Next
		}
	}
	if g.Expired {
		return nil, e.expired(&q, &g.page)
	}
	before := len(g.Rows)
	for _, p := range pages {
		for _, r := range p.Rows {
			if r.place = e.store.placeOf(&r); frontier != nil && q.order(r.place, frontier) > 0 {
				break
			}
			g.Rows = append(g.Rows, r)
		}
	}
	slices.SortFunc(g.Rows[before:], func(a, b row) int { return q.order(a.place, b.place) })
	return frontier, nil
}
