//go:build bench

package nexmark

import (
	"iter"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// The models work out each query's rows with plain loops.

// windowRounds is how many rounds a window of ten seconds has.
const windowRounds = trial.WindowRecords / roundEvents

// events yields the events from first up to end, in one variable.
func events[T any](first, end int64, generate func(int64, *T)) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		var event T
		for n := first; n < end; n++ {
			if generate(n, &event); !yield(&event) {
				return
			}
		}
	}
}

func bidsOf(first, end int64) iter.Seq[*bid] { return events(first*roundBids, end*roundBids, makeBid) }

func auctionsOf(first, end int64) iter.Seq[*auction] {
	return events(first*roundAuctions, end*roundAuctions, makeAuction)
}

func model0(rounds int64, emit func(*bid)) {
	for b := range bidsOf(0, rounds) {
		emit(b)
	}
}

func model1(rounds int64, emit func(*bid)) {
	for b := range bidsOf(0, rounds) {
		b.Price = b.Price * 908 / 1000
		emit(b)
	}
}

func model2(rounds int64, emit func(*offer)) {
	for b := range bidsOf(0, rounds) {
		if b.Auction%123 == 0 {
			emit(&offer{Auction: b.Auction, Price: b.Price})
		}
	}
}

func model3(rounds int64, emit func(*listing)) {
	var p person
	for a := range auctionsOf(0, rounds) {
		if makePerson(a.Seller, &p); a.Category == 10 && isLocal(p.State) {
			emit(&listing{p.Name, p.City, p.State, a.ID})
		}
	}
}

func model4(rounds int64, emit func(*mean)) {
	var lots []lot
	for a := range auctionsOf(0, rounds) {
		lots = append(lots, lot{a.Category, a.Expires})
	}
	won := make([]int64, len(lots))
	for b := range bidsOf(0, rounds) {
		if b.Time <= lots[b.Auction].Expires {
			won[b.Auction] = max(won[b.Auction], b.Price)
		}
	}
	means := map[int64]mean{}
	for id, price := range won {
		if category := lots[id].Category; price > 0 {
			means[category] = mean{category, means[category].Total + price, means[category].Count + 1}
		}
	}
	for _, m := range means {
		emit(&m)
	}
}

func model5(rounds int64, emit func(*tally)) {
	const step = windowRounds / 5
	counts := make([]int64, rounds*roundAuctions)
	for first := int64(step - windowRounds); first < rounds; first += step {
		// The window gains its last step, and loses the one before its first.
		end := min(first+windowRounds, rounds)
		for b := range bidsOf(first+windowRounds-step, end) {
			counts[b.Auction]++
		}
		for b := range bidsOf(max(first-step, 0), first) {
			counts[b.Auction]--
		}
		// A bid is for one of the hundred newest auctions.
		oldest, most := max(first*roundAuctions-100, 0), int64(1)
		candidates := counts[oldest : end*roundAuctions]
		for _, n := range candidates {
			most = max(most, n)
		}
		start := trial.Time(first * roundEvents)
		for i, n := range candidates {
			if n == most {
				emit(&tally{oldest + int64(i), n, start, start + 10_000})
			}
		}
	}
}

func model7(rounds int64, emit func(*offer)) {
	for first := int64(0); first < rounds; first += windowRounds {
		var best []offer
		for b := range bidsOf(first, min(first+windowRounds, rounds)) {
			if len(best) > 0 && b.Price > best[0].Price {
				best = nil
			}
			if len(best) == 0 || b.Price == best[0].Price {
				best = append(best, offer{b.Auction, b.Bidder, b.Price, b.Time})
			}
		}
		for _, o := range best {
			emit(&o)
		}
	}
}

func model8(rounds int64, emit func(*newcomer)) {
	var p person
	found := make([]bool, rounds)
	for a := range auctionsOf(0, rounds) {
		if makePerson(a.Seller, &p); p.Time/10_000 == a.Time/10_000 && !found[p.ID] {
			found[p.ID] = true
			emit(&newcomer{p.ID, p.Name})
		}
	}
}

// model11 relies on nobody being away for long enough to have two sessions.
func model11(rounds int64, emit func(*tally)) {
	sessions := make([]tally, rounds)
	for b := range bidsOf(0, rounds) {
		s := &sessions[b.Bidder]
		if s.Bids == 0 {
			s.ID, s.Start = b.Bidder, b.Time
		}
		s.Bids, s.End = s.Bids+1, b.Time
	}
	for i := range sessions {
		if sessions[i].Bids > 0 {
			emit(&sessions[i])
		}
	}
}
