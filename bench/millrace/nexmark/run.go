//go:build bench

package nexmark

import (
	"context"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/bench/internal/generated"
	"github.com/millrace-streams/millrace/bench/internal/trial"
	"github.com/millrace-streams/millrace/local"
)

// Queries run a job whose Records are the events of all three kinds. Each reads
// only the kinds that it needs.
var Queries = map[string]generated.Workload{
	"q0":  workload(q0, model0, roundBids, hashBid, nil),
	"q1":  workload(q1, model1, roundBids, hashBid, nil),
	"q2":  workload(q2, model2, roundBids, func(o *offer) int64 { return trial.Hash(o.Auction, o.Price, 0, 0) }, nil),
	"q3":  workload(q3, model3, 1+roundAuctions, hashListing, nil),
	"q4":  workload(q4, model4, roundAuctions+roundBids, hashMean, func(m *mean) int64 { return m.Category }),
	"q5":  workload(q5, model5, roundBids, hashTally, nil),
	"q7":  workload(q7, model7, roundBids, func(o *offer) int64 { return trial.Hash(o.Auction, o.Bidder, o.Price, o.Time) }, nil),
	"q8":  workload(q8, model8, 1+roundAuctions, func(n *newcomer) int64 { return trial.Hash(n.ID, trial.Text(n.Name), 0, 0) }, nil),
	"q11": workload(q11, model11, roundBids, hashTally, nil),
}

func hashBid(b *bid) int64 {
	return trial.Hash(b.Auction, b.Bidder, b.Price, b.Time+trial.Text(b.Extra))
}

func hashListing(l *listing) int64 {
	return trial.Hash(l.Auction, trial.Text(l.Name), trial.Text(l.City), trial.Text(l.State))
}
func hashMean(m *mean) int64   { return trial.Hash(m.Category, m.Total/m.Count, m.Count, 0) }
func hashTally(t *tally) int64 { return trial.Hash(t.ID, t.Bids, t.Start, t.End) }

// workload pairs a query, which reads so many events of each round, with its model.
func workload[V any](query func(*site) millrace.Stream[int64, V], model func(rounds int64, emit func(*V)), reads int64, hash, key func(*V) int64) generated.Workload {
	return generated.Workload{
		Run: func(ctx context.Context, job trial.Job) (trial.Result, error) {
			s := &site{Topology: millrace.NewTopology(), rounds: job.Records / roundEvents}
			results := millrace.Topic[int64, V]{Name: "results"}
			query(s).Write(results)
			sink := &generated.Sink[V]{Hash: hash, Key: key}
			return generated.Run(ctx, job, s.Topology, sink, append(s.bindings, local.To(results, sink))...)
		},
		Model: func(job trial.Job) trial.Result {
			rounds := job.Records / roundEvents
			want := trial.Result{Read: rounds * reads}
			model(rounds, func(row *V) { want.Add(hash(row)) })
			return want
		},
	}
}

// A site is a topology that binds each input as a query reads it.
type site struct {
	*millrace.Topology
	rounds   int64
	bindings []local.Binding
}

const delay = 4 * time.Second

// people are keyed by their ids, and the others as the query likes.
func (s *site) people() millrace.Stream[int64, person] {
	return read(s, s.rounds, makePerson, millrace.Topic[int64, person]{
		Name: "people", Key: func(p person) int64 { return p.ID },
		Time: func(p person) time.Time { return time.UnixMilli(p.Time) }, Watermark: millrace.MaxDelay(delay),
	})
}

func (s *site) auctions(key func(auction) int64) millrace.Stream[int64, auction] {
	return read(s, s.rounds*roundAuctions, makeAuction, millrace.Topic[int64, auction]{
		Name: "auctions", Key: key,
		Time: func(a auction) time.Time { return time.UnixMilli(a.Time) }, Watermark: millrace.MaxDelay(delay),
	})
}

func (s *site) bids(key func(bid) int64) millrace.Stream[int64, bid] {
	return read(s, s.rounds*roundBids, makeBid, millrace.Topic[int64, bid]{
		Name: "bids", Key: key,
		Time: func(b bid) time.Time { return time.UnixMilli(b.Time) }, Watermark: millrace.MaxDelay(delay),
	})
}

func read[V any](s *site, records int64, generate func(int64, *V), topic millrace.Topic[int64, V]) millrace.Stream[int64, V] {
	s.bindings = append(s.bindings, local.From(topic, generated.Source[V]{Records: records, Make: generate}))
	return millrace.Read(s.Topology, topic)
}

func byAuction(b bid) int64    { return b.Auction }
func bySeller(a auction) int64 { return a.Seller }
