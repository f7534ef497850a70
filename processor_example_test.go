package millrace_test

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// Two inputs share a store.
func ExampleProcessor() {
	var (
		Deposits    = millrace.Topic[string, int64]{Name: "deposits"}
		Withdrawals = millrace.Topic[string, int64]{Name: "withdrawals"}
		Refusals    = millrace.Topic[string, string]{Name: "refusals"}
		Balances    = millrace.Store[string, int64]{Name: "balances"}
	)
	t := millrace.NewTopology()
	p := millrace.NewProcessor[string](t)
	balances := millrace.UseStore(p, Balances)
	refusals := millrace.NewKeyedOutput[string](p)

	millrace.OnRecord(p, millrace.Read(t, Deposits), func(c millrace.Context, account string, amount int64) error {
		balances.Put(c, account, balances.Get(c, account).Or(0)+amount)
		return nil
	})
	millrace.OnRecord(p, millrace.Read(t, Withdrawals), func(c millrace.Context, account string, amount int64) error {
		if balance := balances.Get(c, account).Or(0); balance < amount {
			refusals.Emit(c, account, fmt.Sprintf("%s is %d short", account, amount-balance))
		} else {
			balances.Put(c, account, balance-amount)
		}
		return nil
	})
	refusals.Stream().Write(Refusals)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Deposits).Put("ana", 100, d.Now())
	millracetest.InputOf(d, Withdrawals).Put("ana", 70, d.Now())
	millracetest.InputOf(d, Withdrawals).Put("ana", 50, d.Now())
	fmt.Println(millracetest.Values(d, Refusals), millracetest.Rows(d, Balances))
	// Output: [ana is 20 short] map[ana:30]
}

// A timer reports a sensor that has been silent for a minute.
func ExampleTimers() {
	var (
		Readings = millrace.Topic[string, string]{Name: "readings", Watermark: millrace.InOrder()}
		Alarms   = millrace.Topic[string, string]{Name: "alarms"}
	)
	t := millrace.NewTopology()
	p := millrace.NewProcessor[string](t)
	deadline := millrace.UseValueState(p, millrace.State[time.Time]{Name: "deadline"})
	silence := millrace.UseTimers(p, "silence", millrace.EventTime)
	alarms := millrace.NewKeyedOutput[string](p)

	millrace.OnRecord(p, millrace.Read(t, Readings), func(c millrace.Context, _, _ string) error {
		if old, ok := deadline.Get(c).Get(); ok {
			silence.Delete(c, old)
		}
		next := c.Time().Add(time.Minute)
		deadline.Set(c, next)
		silence.Set(c, next)
		return nil
	})
	silence.OnFire(func(c millrace.Context, sensor string, at time.Time) error {
		deadline.Clear(c)
		alarms.Emit(c, sensor, sensor+" is silent at "+at.Format(time.TimeOnly))
		return nil
	})
	alarms.Stream().Write(Alarms)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	readings, noon := millracetest.InputOf(d, Readings), time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	readings.Put("attic", "dry", noon)
	readings.Put("cellar", "damp", noon)
	readings.Put("attic", "dry", noon.Add(50*time.Second))
	readings.Put("attic", "dry", noon.Add(100*time.Second))
	fmt.Println(millracetest.Values(d, Alarms))
	// Output: [cellar is silent at 12:01:00]
}

// State with a TTL drops the repeats of a key for an hour.
func ExampleState() {
	var (
		Events = millrace.Topic[string, string]{Name: "events"}
		Unique = millrace.Topic[string, string]{Name: "unique"}
	)
	t := millrace.NewTopology()
	p := millrace.NewProcessor[string](t)
	seen := millrace.UseValueState(p, millrace.State[string]{Name: "seen", TTL: time.Hour})
	unique := millrace.NewKeyedOutput[string](p)
	millrace.OnRecord(p, millrace.Read(t, Events), func(c millrace.Context, id, event string) error {
		if !seen.Get(c).Present {
			seen.Set(c, event)
			unique.Emit(c, id, event)
		}
		return nil
	})
	unique.Stream().Write(Unique)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	for _, event := range []string{"first", "repeat", "later"} {
		millracetest.InputOf(d, Events).Put("id-1", event, d.Now())
		d.Sleep(40 * time.Minute)
	}
	fmt.Println(millracetest.Values(d, Unique))
	// Output: [first later]
}

// A punctuation emits each key's last value once a minute.
func ExamplePunctuate() {
	var (
		Prices  = millrace.Topic[string, string]{Name: "prices"}
		Digests = millrace.Topic[string, string]{Name: "digests"}
	)
	t := millrace.NewTopology()
	p := millrace.NewProcessor[string](t)
	pending := millrace.UseStore(p, millrace.Store[string, string]{Name: "pending"})
	digests := millrace.NewKeyedOutput[string](p)
	millrace.OnRecord(p, millrace.Read(t, Prices), func(c millrace.Context, item, price string) error {
		pending.Put(c, item, price)
		return nil
	})
	millrace.Punctuate(p, millrace.WallClock, time.Minute, func(c millrace.Context, _ time.Time) error {
		for item, price := range pending.All(c) {
			digests.Emit(c, item, item+":"+price)
			pending.Delete(c, item)
		}
		return nil
	})
	digests.Stream().Write(Digests)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	prices := millracetest.InputOf(d, Prices)
	prices.Put("tea", "3", d.Now())
	prices.Put("cake", "5", d.Now())
	prices.Put("tea", "4", d.Now())
	d.Sleep(time.Minute)
	fmt.Println(millracetest.Values(d, Digests))
	// Output: [cake:5 tea:4]
}
