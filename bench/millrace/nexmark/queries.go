//go:build bench

package nexmark

import (
	"time"

	"github.com/millrace-streams/millrace"
)

// q0 passes the bids through.
func q0(s *site) millrace.Stream[int64, bid] { return s.bids(byAuction) }

// q1 converts their prices.
func q1(s *site) millrace.Stream[int64, bid] {
	return millrace.Map(s.bids(byAuction), func(_ int64, b bid) bid {
		b.Price = b.Price * 908 / 1000
		return b
	})
}

// An offer is a bid without its text.
type offer struct{ Auction, Bidder, Price, Time int64 }

func offers(bids millrace.Stream[int64, bid]) millrace.Stream[int64, offer] {
	return millrace.Map(bids, func(_ int64, b bid) offer { return offer{b.Auction, b.Bidder, b.Price, b.Time} })
}

// q2 picks the bids of one auction in 123.
func q2(s *site) millrace.Stream[int64, offer] {
	return offers(s.bids(byAuction).Filter(func(auction int64, _ bid) bool { return auction%123 == 0 }))
}

type listing struct {
	Name, City, State string
	Auction           int64
}

func isLocal(state string) bool { return state == "OR" || state == "ID" || state == "CA" }

// q3 finds the auctions of category 10 whose sellers are in three states. The
// join waits, so that an auction which overtakes its seller still finds them.
func q3(s *site) millrace.Stream[int64, listing] {
	people := s.people().Filter(func(_ int64, p person) bool { return isLocal(p.State) })
	sellers := millrace.ToTable(
		millrace.Map(people, func(_ int64, p person) listing { return listing{Name: p.Name, City: p.City, State: p.State} }),
		millrace.VersionedStore[int64, listing]{Name: "sellers", History: delay})
	auctions := s.auctions(bySeller).Filter(func(_ int64, a auction) bool { return a.Category == 10 })
	return millrace.JoinTable(millrace.Map(auctions, func(_ int64, a auction) int64 { return a.ID }), sellers,
		func(_, auction int64, l listing) listing {
			l.Auction = auction
			return l
		}, millrace.Waiting())
}

type (
	lot   struct{ Category, Expires int64 }
	quote struct{ Price, Time int64 }
	sale  struct{ Category, Price int64 }
	mean  struct{ Category, Total, Count int64 }
)

// q4 keeps each category's mean winning price. An auction's bids are one session.
func q4(s *site) millrace.Stream[int64, mean] {
	const longest = longestAuction * time.Millisecond
	lots := millrace.Map(s.auctions(func(a auction) int64 { return a.ID }), func(_ int64, a auction) lot { return lot{a.Category, a.Expires} })
	quotes := millrace.Map(s.bids(byAuction), func(_ int64, b bid) quote { return quote{b.Price, b.Time} })
	sales, _, _ := millrace.JoinStreams(lots, quotes, millrace.Within{After: longest}, func(_ int64, l lot, q quote) sale {
		if q.Time > l.Expires {
			return sale{}
		}
		return sale{l.Category, q.Price}
	})
	won, _ := millrace.ReduceWindows(sales.Filter(func(_ int64, s sale) bool { return s.Price > 0 }),
		millrace.Sessions{Gap: longest}, millrace.WindowStore[int64, sale]{Name: "won"},
		func(_ int64, a, b sale) sale { return sale{a.Category, max(a.Price, b.Price)} })
	byCategory := millrace.Rekey(won.Updates(), func(_ millrace.Windowed[int64], s sale) int64 { return s.Category })
	return millrace.Aggregate(byCategory, millrace.Store[int64, mean]{Name: "means"},
		func(category int64, m mean, s sale) mean { return mean{category, m.Total + s.Price, m.Count + 1} }).Updates()
}
