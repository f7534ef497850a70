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

// noAuction marks the listing of a seller alone.
const noAuction = -1

// q3 finds the auctions of category 10 whose sellers are in three states.
func q3(s *site) millrace.Stream[int64, listing] {
	people := s.people().Filter(func(_ int64, p person) bool { return p.State == "OR" || p.State == "ID" || p.State == "CA" })
	auctions := s.auctions(bySeller).Filter(func(_ int64, a auction) bool { return a.Category == 10 })

	p := millrace.NewProcessor[int64](s.Topology)
	seller := millrace.UseValueState(p, millrace.State[listing]{Name: "seller"})
	waiting := millrace.UseListState(p, millrace.State[int64]{Name: "waiting"})
	out := millrace.NewKeyedOutput[listing](p)
	// The order of arrival changes no result, so one input spares reading the topics in step.
	both := millrace.Map(people, func(_ int64, p person) listing { return listing{p.Name, p.City, p.State, noAuction} }).
		Merge(millrace.Map(auctions, func(_ int64, a auction) listing { return listing{Auction: a.ID} }))
	millrace.OnRecord(p, both, func(c millrace.Context, id int64, l listing) error {
		if l.Auction == noAuction {
			seller.Set(c, l)
			for l.Auction = range waiting.All(c) {
				out.Emit(c, id, l)
			}
			waiting.Clear(c)
		} else if known, ok := seller.Get(c).Get(); ok {
			known.Auction = l.Auction
			out.Emit(c, id, known)
		} else {
			waiting.Append(c, l.Auction)
		}
		return nil
	})
	return out.Stream()
}

// A lot is an auction and its top bid so far.
type lot struct{ Category, Expires, Top int64 }

type mean struct{ Category, Total, Count int64 }

// q4 keeps each category's mean winning price.
func q4(s *site) millrace.Stream[int64, mean] {
	p := millrace.NewProcessor[int64](s.Topology)
	open := millrace.UseValueState(p, millrace.State[lot]{Name: "open"})
	early := millrace.UseListState(p, millrace.State[offer]{Name: "early"}) // bids that overtook their auction
	expiry := millrace.UseTimers(p, "expiry", millrace.EventTime)
	won := millrace.NewOutput[int64, int64](p)

	lots := millrace.Map(s.auctions(func(a auction) int64 { return a.ID }),
		func(_ int64, a auction) lot { return lot{Category: a.Category, Expires: a.Expires} })
	millrace.OnRecord(p, lots, func(c millrace.Context, _ int64, l lot) error {
		for o := range early.All(c) {
			if o.Time <= l.Expires {
				l.Top = max(l.Top, o.Price)
			}
		}
		early.Clear(c)
		open.Set(c, l)
		expiry.Set(c, time.UnixMilli(l.Expires))
		return nil
	})
	// An auction stays open until the watermark passes it, which is long after its last bid.
	millrace.OnRecord(p, offers(s.bids(byAuction)), func(c millrace.Context, _ int64, o offer) error {
		if l, ok := open.Get(c).Get(); !ok {
			early.Append(c, o)
		} else if o.Time <= l.Expires && o.Price > l.Top {
			l.Top = o.Price
			open.Set(c, l)
		}
		return nil
	})
	expiry.OnFire(func(c millrace.Context, _ int64, _ time.Time) error {
		if l := open.Get(c).Value; l.Top > 0 {
			won.Emit(c, l.Category, l.Top)
		}
		open.Clear(c)
		return nil
	})
	return millrace.Aggregate(won.Stream(), millrace.Store[int64, mean]{Name: "means"},
		func(category int64, m mean, price int64) mean { return mean{category, m.Total + price, m.Count + 1} }).Updates()
}
