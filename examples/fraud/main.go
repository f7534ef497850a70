// Fraud raises an alert for each payment to a risky merchant that the card's
// owner does not confirm in time. It shows an asynchronous lookup, and a
// processor with two inputs, keyed state and timers.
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

func topology() *millrace.Topology {
	t := millrace.NewTopology()
	risky := millrace.AsyncMap(millrace.Read(t, payments), millrace.Async{Concurrency: 32}, lookUpRisk).
		Filter(func(_ string, p payment) bool { return p.Risky })

	p := millrace.NewProcessor[string](t)
	pending := millrace.UseValueState(p, millrace.State[payment]{Name: "pending"})
	confirmed := millrace.UseValueState(p, millrace.State[time.Time]{Name: "confirmed"})
	deadlines := millrace.UseTimers(p, "deadlines", millrace.EventTime)
	unconfirmed := millrace.NewKeyedOutput[payment](p)

	// A confirmation can overtake its payment, which waits for the lookup. So
	// both are only noted, and the timer decides once both inputs have passed it.
	millrace.OnRecord(p, risky, func(c millrace.Context, _ string, pay payment) error {
		pending.Set(c, pay)
		deadlines.Set(c, pay.At.Add(patience))
		return nil
	})
	millrace.OnRecord(p, millrace.Read(t, confirmations), func(c millrace.Context, _ string, ok confirmation) error {
		if first, repeated := confirmed.Get(c).Get(); !repeated || ok.At.Before(first) {
			confirmed.Set(c, ok.At)
		}
		deadlines.Set(c, ok.At.Add(patience)) // to forget one that has no risky payment
		return nil
	})
	deadlines.OnFire(func(c millrace.Context, id string, deadline time.Time) error {
		pay, waiting := pending.Get(c).Get()
		at, answered := confirmed.Get(c).Get()
		if waiting && (!answered || at.After(deadline)) {
			unconfirmed.Emit(c, id, pay)
		}
		pending.Clear(c)
		confirmed.Clear(c)
		return nil
	})

	unconfirmed.Stream().Write(alerts)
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
