package main

import (
	"fmt"
	"math"
	"time"

	"github.com/millrace-streams/millrace"
)

type order struct {
	At           time.Time
	ID, Currency string
	Cents        int64
}

type rate struct {
	At       time.Time
	Currency string
	Euros    float64
}

type bill struct {
	Order     string
	EuroCents int64
}

func (b bill) String() string { return fmt.Sprintf("%s costs %d euro cents", b.Order, b.EuroCents) }

var (
	orders = millrace.Topic[string, order]{
		Name:      "orders",
		Key:       func(o order) string { return o.Currency },
		Time:      func(o order) time.Time { return o.At },
		Watermark: millrace.MaxDelay(time.Hour),
	}
	rates = millrace.Topic[string, rate]{
		Name:      "rates",
		Key:       func(r rate) string { return r.Currency },
		Time:      func(r rate) time.Time { return r.At },
		Watermark: millrace.InOrder(),
	}
	history = millrace.VersionedStore[string, rate]{Name: "rate-history", History: 24 * time.Hour}
	bills   = millrace.Topic[string, bill]{Name: "bills"}
)

// topology is the same on files and on Kafka. Each order waits until the rates
// have passed its time, so it does not matter which input is read first.
func topology() *millrace.Topology {
	t := millrace.NewTopology()
	millrace.JoinTable(millrace.Read(t, orders), millrace.ReadTable(t, rates, history),
		func(_ string, o order, r rate) bill { return bill{o.ID, int64(math.Round(float64(o.Cents) * r.Euros))} },
		millrace.Waiting(), millrace.Named("pricing"),
	).Write(bills)
	return t
}
