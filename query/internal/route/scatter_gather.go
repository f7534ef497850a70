package route

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// scatter calls read for the partitions concurrently, and fails if any does.
func scatter(ctx context.Context, partitions []int, read func(ctx context.Context, partition int) (*wire.Page, error)) ([]*wire.Page, error) {
	pages := make([]*wire.Page, len(partitions))
	if len(pages) == 1 {
		var err error
		pages[0], err = read(ctx, partitions[0])
		return pages, err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(wire.FanOut)
	for i, partition := range partitions {
		g.Go(func() (err error) {
			pages[i], err = read(ctx, partition)
			return err
		})
	}
	return pages, g.Wait()
}

// A scatterGather merges the pages of several partitions into one.
type scatterGather struct {
	wire.Page
	stamped bool
}

// add merges all of p but its rows and count.
func (g *scatterGather) add(p *wire.Page) {
	if g.Expired = g.Expired || p.Expired; g.stamped {
		g.Stamp = g.Stamp.Join(p.Stamp)
	} else {
		g.Stamp, g.stamped = p.Stamp, true
	}
}

func (rr *routedRequest) outsideHistory(q *wire.Request, p *wire.Page) error {
	return wire.Errorf(wire.OutsideHistory, "store %q has every version only from %s on, and %s is before that; ask for a later time, or give the store a longer History",
		rr.store.Name, p.Stamp.HistoryFrom.Format(time.RFC3339Nano), wire.TimeOf(q.From).Format(time.RFC3339Nano))
}

// get is lookUp for one key that can be in only one partition, as most are.
func (rr *routedRequest) get(ctx context.Context, q *wire.Request) (*wire.Page, error) {
	partition, err := rr.partitionOf(q.Keys[0])
	if err != nil {
		return nil, err
	}
	p, err := rr.readPartition(ctx, partition, q)
	if err == nil && p.Expired {
		err = rr.outsideHistory(q, p)
	}
	return p, err
}

// lookUp returns a row for each of q's Keys that has one, in no order.
func (rr *routedRequest) lookUp(ctx context.Context, q wire.Request) (*wire.Page, error) {
	batches := map[int][][]byte{}
	for _, key := range q.Keys {
		partition, err := rr.partitionOf(key)
		if err != nil {
			return nil, err
		}
		if rr.store.Placement == queryable.Replicated {
			partition = anyPartition
		}
		batches[partition] = append(batches[partition], key)
	}
	var g scatterGather
	missing, err := rr.collect(ctx, q, batches, &g)
	if err == nil && len(missing) > 0 && rr.store.Placement == queryable.Scattered && rr.partitions > 1 {
		for p := range rr.partitions {
			batches[p] = missing
		}
		missing, err = rr.collect(ctx, q, batches, &g)
	}
	if err == nil && g.Expired && len(missing) > 0 {
		err = rr.outsideHistory(&q, &g.Page)
	}
	return &g.Page, err
}

// collect asks partitions for their batches of q's Keys, and returns those of all
// its Keys that g still has no row for.
func (rr *routedRequest) collect(ctx context.Context, q wire.Request, batches map[int][][]byte, g *scatterGather) (missing [][]byte, _ error) {
	pages, err := scatter(ctx, slices.Sorted(maps.Keys(batches)), func(ctx context.Context, partition int) (*wire.Page, error) {
		batch := q
		batch.Keys = batches[partition]
		return rr.readPartition(ctx, partition, &batch)
	})
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, r := range g.Rows {
		found[string(r.Key)] = true
	}
	for _, p := range pages {
		g.add(p)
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

func (rr *routedRequest) count(ctx context.Context, q wire.Request) (*wire.Page, error) {
	partitions, err := rr.partitionsFor(&q)
	if err != nil {
		return nil, err
	}
	pages, err := scatter(ctx, partitions, func(ctx context.Context, partition int) (*wire.Page, error) {
		var sum scatterGather
		rest := q
		for rest.After = nil; ; {
			p, err := rr.readPartition(ctx, partition, &rest)
			if err != nil {
				return nil, err
			}
			sum.add(p)
			if sum.Count, rest.After = sum.Count+p.Count, p.Next; p.Next == nil {
				return &sum.Page, nil
			}
		}
	})
	if err != nil {
		return nil, err
	}
	var g scatterGather
	for _, p := range pages {
		g.add(p)
		g.Count += p.Count
	}
	if g.Expired {
		return nil, rr.outsideHistory(&q, &g.Page)
	}
	return &g.Page, nil
}

// scanRounds is how often a page asks the partitions before it is returned short,
// so that a scan for rows that are far between still answers in time.
const scanRounds = 32

// scan merges the next rows of every partition.
func (rr *routedRequest) scan(ctx context.Context, q wire.Request) (*wire.Page, error) {
	at, err := decodeCursor(q.After, rr.partitions)
	partitions := at.partitions
	if err == nil && partitions == nil {
		partitions, err = rr.partitionsFor(&q)
	}
	if err != nil {
		return nil, err
	}
	if q.Local && rr.store.Placement != queryable.Replicated {
		at.partitions = partitions
	}
	limit, rounds := cmp.Or(q.Limit, wire.MaxRows), scanRounds
	if q.Committed {
		rounds = 2 // each may wait for a commit
	}
	var g scatterGather
	for ; rounds > 0; rounds-- {
		// Hashing spreads keys evenly, but all the rows of one key are together.
		if q.After, q.Limit = at.sortKey, limit-len(g.Rows); rr.store.Kind == queryable.KeyValue {
			q.Limit = min(q.Limit, 2*q.Limit/max(len(partitions), 1)+16)
		}
		if at.sortKey, err = rr.merge(ctx, partitions, q, &g); err != nil {
			return nil, err
		}
		if len(g.Rows) > limit {
			g.Rows, at.sortKey = g.Rows[:limit], g.Rows[limit-1].SortKey
		}
		if at.sortKey == nil || len(g.Rows) == limit {
			break
		}
	}
	g.Next = at.encode()
	g.Resume = func(last *wire.Row) []byte { return cursor{at.partitions, last.SortKey}.encode() }
	return &g.Page, nil
}

// merge adds to g the rows up to the first sort key at which a partition has stopped,
// and returns that sort key, or nil if all have come to their ends.
func (rr *routedRequest) merge(ctx context.Context, partitions []int, q wire.Request, g *scatterGather) (frontier []byte, _ error) {
	pages, err := scatter(ctx, partitions, func(ctx context.Context, partition int) (*wire.Page, error) {
		return rr.readPartition(ctx, partition, &q)
	})
	if err != nil {
		return nil, err
	}
	for _, p := range pages {
		if g.add(p); p.Next != nil && (frontier == nil || q.Compare(p.Next, frontier) < 0) {
			frontier = p.Next
		}
	}
	if g.Expired {
		return nil, rr.outsideHistory(&q, &g.Page)
	}
	before := len(g.Rows)
	for _, p := range pages {
		for _, r := range p.Rows {
			if r.SortKey = rr.store.sortKeyOf(&r); frontier != nil && q.Compare(r.SortKey, frontier) > 0 {
				break
			}
			g.Rows = append(g.Rows, r)
		}
	}
	slices.SortFunc(g.Rows[before:], func(a, b wire.Row) int { return q.Compare(a.SortKey, b.SortKey) })
	return frontier, nil
}
