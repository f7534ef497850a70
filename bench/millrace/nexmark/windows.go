//go:build bench

package nexmark

import (
	"time"

	"github.com/millrace-streams/millrace"
)

var tenSeconds = millrace.Tumbling{Size: 10 * time.Second}

// A tally is the bids of an auction or a bidder in a window.
type tally struct{ ID, Bids, Start, End int64 }

// count counts each key's bids in windows.
func count(bids millrace.Stream[int64, bid], windows millrace.Windows) millrace.Stream[millrace.Windowed[int64], tally] {
	keys := millrace.Map(bids, func(int64, bid) struct{} { return struct{}{} })
	counts, _ := millrace.CountWindows(keys, windows, millrace.WindowStore[int64, int64]{Name: "counts"})
	return millrace.Map(counts.Updates(), func(w millrace.Windowed[int64], bids int64) tally {
		return tally{w.Key, bids, w.Start.UnixMilli(), w.End.UnixMilli()}
	})
}

// highest emits the values of each key and window that have the highest score.
func highest[V any](s millrace.Stream[int64, V], name string, windows millrace.Tumbling, score func(V) int64) millrace.Stream[int64, V] {
	add := func(_ int64, best []V, v V) []V {
		if len(best) == 0 {
			return append(best, v)
		}
		switch got, top := score(v), score(best[0]); {
		case got > top:
			return append(best[:0], v)
		case got == top:
			return append(best, v)
		}
		return best
	}
	best, _ := millrace.AggregateWindows(s, windows, millrace.WindowStore[int64, []V]{Name: name,
		Merge: func(key int64, best, others []V) []V {
			for _, v := range others {
				best = add(key, best, v)
			}
			return best
		}}, add)
	return millrace.FlatMap(unwindowed(best.Updates()), func(_ int64, best []V) []V { return best })
}

func unwindowed[V any](s millrace.Stream[millrace.Windowed[int64], V]) millrace.Stream[int64, V] {
	return millrace.Rekey(s, func(w millrace.Windowed[int64], _ V) int64 { return w.Key })
}

// q5 finds the auctions with the most bids in the last ten seconds, every two.
func q5(s *site) millrace.Stream[int64, tally] {
	const step = 2 * time.Second
	tallies := count(s.bids(byAuction), millrace.Hopping{Size: 10 * time.Second, Advance: step})
	byWindow := millrace.Rekey(tallies, func(_ millrace.Windowed[int64], t tally) int64 { return t.End })
	return highest(byWindow, "hottest", millrace.Tumbling{Size: step}, func(t tally) int64 { return t.Bids })
}

// q7 finds the highest bids of each ten seconds, first among each of 64 shares of the auctions.
func q7(s *site) millrace.Stream[int64, offer] {
	price := func(o offer) int64 { return o.Price }
	shares := highest(offers(s.bids(func(b bid) int64 { return b.Auction % 64 })), "shares", tenSeconds, price)
	return highest(millrace.Rekey(shares, func(int64, offer) int64 { return 0 }), "highest", tenSeconds, price)
}

type newcomer struct {
	ID   int64
	Name string
}

// q8 finds the people who joined and opened an auction in the same ten seconds.
func q8(s *site) millrace.Stream[int64, newcomer] {
	joined, _ := millrace.ReduceWindows(millrace.Map(s.people(), func(_ int64, p person) string { return p.Name }),
		tenSeconds, millrace.WindowStore[int64, string]{Name: "joined"}, func(_ int64, name, _ string) string { return name })
	sold, _ := millrace.CountWindows(millrace.Map(s.auctions(bySeller), func(int64, auction) struct{} { return struct{}{} }),
		tenSeconds, millrace.WindowStore[int64, int64]{Name: "sold"})
	return unwindowed(millrace.JoinTables(joined, sold,
		func(w millrace.Windowed[int64], name string, _ int64) newcomer { return newcomer{w.Key, name} }).Updates())
}

// q11 counts the bids of each session of each bidder.
func q11(s *site) millrace.Stream[int64, tally] {
	return unwindowed(count(s.bids(func(b bid) int64 { return b.Bidder }), millrace.Sessions{Gap: 10 * time.Second}))
}
