// Pizza shows what a versioned store changes when records arrive out of order.
// It runs a join and a count twice each, and only the kind of store differs.
package main

import (
	"fmt"
	"log"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func main() {
	fmt.Println("A pizza costs 8 from 12:00 and 10 from 12:04. The order of 12:03 arrives last.")
	fmt.Println("versioned:")
	billOrders(millrace.VersionedStore[string, int64]{Name: "prices", History: time.Hour})
	fmt.Println("unversioned:")
	billOrders(millrace.Store[string, int64]{Name: "prices"})

	fmt.Println("\nAnna votes for pizza, then for sandwich. An older vote for icecream arrives last.")
	fmt.Println("versioned:")
	countVotes(millrace.VersionedStore[string, string]{Name: "choices", History: time.Hour})
	fmt.Println("unversioned:")
	countVotes(millrace.Store[string, string]{Name: "choices"})
}

type order struct {
	Customer string
	Quantity int64
}

type bill struct {
	Customer string
	Total    int64
}

// billOrders joins orders to prices. A versioned store gives each order the
// price at its own time, and a plain one gives it the last price to arrive.
func billOrders(prices millrace.TableStore[string, int64]) {
	orders := millrace.Topic[string, order]{Name: "orders"}
	priceChanges := millrace.Topic[string, int64]{Name: "price-changes"}
	bills := millrace.Topic[string, bill]{Name: "bills"}

	t := millrace.NewTopology()
	millrace.JoinTable(millrace.Read(t, orders), millrace.ReadTable(t, priceChanges, prices),
		func(_ string, o order, price int64) bill { return bill{o.Customer, o.Quantity * price} },
	).Write(bills)

	d := millracetest.New(program{}, t, millracetest.Config{})
	till, menu := millracetest.InputOf(d, orders), millracetest.InputOf(d, priceChanges)
	menu.Put("pizza", 8, minute(0))
	till.Put("pizza", order{"Anna", 2}, minute(1))
	menu.Put("pizza", 10, minute(4))
	till.Put("pizza", order{"Ben", 1}, minute(5))
	till.Put("pizza", order{"Casandra", 3}, minute(3))

	for _, r := range millracetest.Records(d, bills) {
		b, _ := r.Value.Get() // A stream has no tombstones.
		fmt.Printf("  %s %s pays %d\n", r.Time.Format(clock), b.Customer, b.Total)
	}
}

// countVotes counts each voter's current choice. In a versioned store an older
// vote does not replace a newer one, so the counts ignore it.
func countVotes(choices millrace.TableStore[string, string]) {
	votes := millrace.Topic[string, string]{Name: "votes"}
	results := millrace.Topic[string, int64]{Name: "results"}

	t := millrace.NewTopology()
	byDish := millrace.GroupBy(millrace.ReadTable(t, votes, choices),
		func(voter, dish string) (string, string) { return dish, voter })
	millrace.CountGroups(byDish, millrace.Store[string, int64]{Name: "counts"}).Write(results)

	d := millracetest.New(program{}, t, millracetest.Config{})
	ballot := millracetest.InputOf(d, votes)
	ballot.Put("Anna", "pizza", minute(3))
	ballot.Put("Anna", "sandwich", minute(4))
	ballot.Put("Anna", "icecream", minute(3))

	for _, r := range millracetest.Records(d, results) {
		fmt.Printf("  %s %s has %v\n", r.Time.Format(clock), r.Key, r.Value)
	}
}

const clock = "15:04"

func minute(m int) time.Time { return time.Date(2026, time.March, 2, 12, m, 0, 0, time.UTC) }

// A program stands in for a *testing.T. The test driver takes one record at a time,
// and so shows exactly what each causes.
type program struct{}

func (program) Helper()                           {}
func (program) Cleanup(func())                    {}
func (program) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
