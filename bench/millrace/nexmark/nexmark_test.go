//go:build bench

package nexmark

import (
	"testing"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// events reach into a second window of ten seconds.
const events = 1_100_000

// batch works out each query's rows with plain loops.
func batch() map[string]*trial.Digest {
	want := map[string]*trial.Digest{}
	for name := range Queries {
		want[name] = new(trial.Digest)
	}
	people := all(events/roundEvents, makePerson)
	auctions := all(events/roundEvents*roundAuctions, makeAuction)
	bids := all(events/roundEvents*roundBids, makeBid)

	newcomers := map[int64]bool{}
	for _, a := range auctions {
		p := people[a.Seller]
		if a.Category == 10 && (p.State == "OR" || p.State == "ID" || p.State == "CA") {
			want["q3"].Add(trial.Hash(a.ID, trial.Text(p.Name), trial.Text(p.City), trial.Text(p.State)))
		}
		if p.Time/10_000 == a.Time/10_000 && !newcomers[p.ID] {
			newcomers[p.ID] = true
			want["q8"].Add(trial.Hash(p.ID, trial.Text(p.Name), 0, 0))
		}
	}

	type window struct{ id, start int64 }
	won, highest, most := make([]int64, len(auctions)), map[int64]int64{}, map[int64]int64{}
	counts, sessions := map[window]int64{}, map[int64]tally{}
	for _, b := range bids {
		want["q0"].Add(hashBid(&b))
		if b.Auction%123 == 0 {
			want["q2"].Add(trial.Hash(b.Auction, b.Price, 0, 0))
		}
		if b.Time <= auctions[b.Auction].Expires {
			won[b.Auction] = max(won[b.Auction], b.Price)
		}
		for start := b.Time / 2000 * 2000; start > b.Time-10_000; start -= 2000 {
			counts[window{b.Auction, start}]++
		}
		highest[b.Time/10_000] = max(highest[b.Time/10_000], b.Price)
		s, ok := sessions[b.Bidder] // Nobody is away for long enough to have two.
		if !ok {
			s.Start = b.Time
		}
		sessions[b.Bidder] = tally{b.Bidder, s.Bids + 1, s.Start, b.Time}
		b.Price = b.Price * 908 / 1000
		want["q1"].Add(hashBid(&b))
	}

	means := map[int64]mean{}
	for id, price := range won {
		if category := auctions[id].Category; price > 0 {
			means[category] = mean{category, means[category].Total + price, means[category].Count + 1}
		}
	}
	for _, m := range means {
		want["q4"].Add(trial.Hash(m.Category, m.Total/m.Count, m.Count, 0))
	}
	for w, n := range counts {
		most[w.start] = max(most[w.start], n)
	}
	for w, n := range counts {
		if n == most[w.start] {
			want["q5"].Add(hashTally(&tally{w.id, n, w.start, w.start + 10_000}))
		}
	}
	for _, b := range bids {
		if b.Price == highest[b.Time/10_000] {
			want["q7"].Add(trial.Hash(b.Auction, b.Bidder, b.Price, b.Time))
		}
	}
	for _, s := range sessions {
		want["q11"].Add(hashTally(&s))
	}
	return want
}

func all[T any](n int64, generate func(int64, *T)) []T {
	records := make([]T, n)
	for i := range n {
		generate(i, &records[i])
	}
	return records
}

func TestQueriesAgreeWithABatch(t *testing.T) {
	for name, want := range batch() {
		t.Run(name, func(t *testing.T) {
			got, err := Queries[name](t.Context(), trial.Job{Records: events, Tasks: 3, Dir: t.TempDir()})
			if err != nil || got.Digest != *want || want.Rows == 0 {
				t.Errorf("got %+v (%v), want %+v", got.Digest, err, *want)
			}
		})
	}
}
