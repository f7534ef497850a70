// Fraud raises an alert for each payment to a risky merchant that the card's
// owner does not confirm in time. It shows an asynchronous lookup, and a
// pattern over two inputs.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// patience is how long an owner has to confirm a payment.
const patience = 5 * time.Minute

type payment struct {
	ID, Merchant string
	Cents        int64
	At           time.Time
	Risky        bool
}

type confirmation struct {
	Payment string
	At      time.Time
}

var (
	payments = millrace.Topic[string, payment]{
		Name:      "payments",
		Key:       func(p payment) string { return p.ID },
		Time:      func(p payment) time.Time { return p.At },
		Watermark: millrace.MaxDelay(time.Minute),
	}
	confirmations = millrace.Topic[string, confirmation]{
		Name:      "confirmations",
		Key:       func(c confirmation) string { return c.Payment },
		Time:      func(c confirmation) time.Time { return c.At },
		Watermark: millrace.MaxDelay(time.Minute),
	}
	alerts = millrace.Topic[string, payment]{Name: "alerts"}
)

// An event is a risky payment or, with none, a confirmation.
type event struct{ Payment millrace.Optional[payment] }

var unconfirmed = millrace.Pattern[event]{
	Steps: []millrace.Step[event]{
		{Name: "paid", Where: func(e event) bool { return e.Payment.Present }},
		{Name: "confirmed", Where: func(e event) bool { return !e.Payment.Present }, Contiguity: millrace.NotFollowedBy},
	},
	Within: patience,
}

func topology() *millrace.Topology {
	t := millrace.NewTopology()
	risky := millrace.AsyncMap(millrace.Read(t, payments), millrace.Async{Concurrency: 32}, lookUpRisk).
		Filter(func(_ string, p payment) bool { return p.Risky })
	paid := millrace.Map(risky, func(_ string, p payment) event { return event{millrace.Some(p)} })
	confirmed := millrace.Map(millrace.Read(t, confirmations), func(string, confirmation) event { return event{} })

	// A confirmation can overtake its payment, which waits for the lookup. The
	// pattern takes them in the order of their times all the same.
	suspects, _, _ := millrace.MatchPattern(paid.Merge(confirmed), unconfirmed, func(_ string, m millrace.Match[event]) payment {
		return m.First("paid").Value.Payment.Value
	}, millrace.Named("unconfirmed"))
	suspects.Write(alerts)
	return t
}

// lookUpRisk stands in for a call to another service.
func lookUpRisk(ctx context.Context, _ string, p payment) (payment, error) {
	select {
	case <-time.After(20 * time.Millisecond):
		p.Risky = p.Merchant != "bakery"
		return p, nil
	case <-ctx.Done():
		return p, ctx.Err()
	}
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "fraud")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	at := func(minute int) time.Time { return time.Date(2025, 3, 1, 12, minute, 0, 0, time.UTC) }
	app, err := local.New(topology(), local.Config{StateDir: dir, Partitions: 1}, // one, to print in order
		local.From(payments, local.SliceSource([]payment{
			{ID: "p1", Merchant: "bakery", Cents: 450, At: at(0)},
			{ID: "p2", Merchant: "casino", Cents: 90000, At: at(1)},    // confirmed in time
			{ID: "p3", Merchant: "jeweller", Cents: 250000, At: at(2)}, // confirmed too late
			{ID: "p4", Merchant: "casino", Cents: 70000, At: at(3)},    // never confirmed
		})),
		local.From(confirmations, local.SliceSource([]confirmation{{"p2", at(4)}, {"p3", at(9)}})),
		local.To(alerts, local.FuncSink(func(_ context.Context, p payment) error {
			_, err := fmt.Printf("%s: %d cents to the %s at %s, not confirmed\n", p.ID, p.Cents, p.Merchant, p.At.Format("15:04"))
			return err
		})))
	if err != nil {
		return err
	}
	return app.Run(ctx)
}
