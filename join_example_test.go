package millrace_test

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// An order that arrives after the price has changed still gets the price of its time.
func ExampleJoinTable() {
	var (
		Orders  = millrace.Topic[string, string]{Name: "orders"}
		Changes = millrace.Topic[string, string]{Name: "changes"}
		Prices  = millrace.VersionedStore[string, string]{Name: "prices", History: time.Hour}
		Bills   = millrace.Topic[string, string]{Name: "bills"}
	)
	t := millrace.NewTopology()
	millrace.JoinTable(millrace.Read(t, Orders), millrace.ReadTable(t, Changes, Prices),
		func(_, customer, price string) string { return customer + " pays " + price },
	).Write(Bills)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Changes).Put("pizza", "$8", pastNoon(0))
	millracetest.InputOf(d, Changes).Put("pizza", "$9", pastNoon(10))
	millracetest.InputOf(d, Orders).Put("pizza", "ana", pastNoon(5))
	fmt.Println(millracetest.Values(d, Bills))
	// Output: [ana pays $8]
}

// An order that arrives before its price waits until the prices have passed its time.
func ExampleWaiting() {
	var (
		Orders  = millrace.Topic[string, string]{Name: "orders", Watermark: millrace.InOrder()}
		Changes = millrace.Topic[string, string]{Name: "changes", Watermark: millrace.InOrder()}
		Prices  = millrace.VersionedStore[string, string]{Name: "prices", History: time.Hour}
		Bills   = millrace.Topic[string, string]{Name: "bills"}
	)
	t := millrace.NewTopology()
	millrace.LeftJoinTable(millrace.Read(t, Orders), millrace.ReadTable(t, Changes, Prices),
		func(item, customer string, price millrace.Optional[string]) string {
			return customer + " pays " + price.Or("nothing") + " for " + item
		},
		millrace.Waiting(),
	).Write(Bills)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Orders).Put("pizza", "ana", pastNoon(5))
	millracetest.InputOf(d, Changes).Put("pizza", "$8", pastNoon(0))
	fmt.Println(millracetest.Values(d, Bills))
	millracetest.InputOf(d, Changes).Put("pizza", "$9", pastNoon(10))
	fmt.Println(millracetest.Values(d, Bills))
	// Output:
	// []
	// [ana pays $8 for pizza]
}

// A payment joins its order only if it follows within ten minutes.
func ExampleJoinStreams() {
	var (
		Orders   = millrace.Topic[string, string]{Name: "orders", Watermark: millrace.InOrder()}
		Payments = millrace.Topic[string, string]{Name: "payments", Watermark: millrace.InOrder()}
		Paid     = millrace.Topic[string, string]{Name: "paid"}
	)
	t := millrace.NewTopology()
	paid, _, _ := millrace.JoinStreams(millrace.Read(t, Orders), millrace.Read(t, Payments),
		millrace.Within{After: 10 * time.Minute}, func(_, item, means string) string { return item + " by " + means })
	paid.Write(Paid)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Orders).Put("o1", "pizza", pastNoon(0))
	millracetest.InputOf(d, Orders).Put("o2", "salad", pastNoon(0))
	millracetest.InputOf(d, Payments).Put("o1", "card", pastNoon(10))
	millracetest.InputOf(d, Payments).Put("o2", "cash", pastNoon(11))
	fmt.Println(millracetest.Values(d, Paid))
	// Output: [pizza by card]
}

// Each flight looks up its airport, which is not its key.
func ExampleJoinGlobal() {
	var (
		Flights  = millrace.Topic[string, string]{Name: "flights"}
		Airports = millrace.Topic[string, string]{Name: "airports"}
		Board    = millrace.Topic[string, string]{Name: "board"}
	)
	t := millrace.NewTopology()
	cities := millrace.ReadGlobalTable(t, Airports, millrace.Store[string, string]{Name: "cities"})
	millrace.JoinGlobal(millrace.Read(t, Flights), cities,
		func(_, airport string) string { return airport },
		func(flight, _, city string) string { return flight + " to " + city },
	).Write(Board)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Airports).Put("OSL", "Oslo", pastNoon(0))
	millracetest.InputOf(d, Flights).Put("MR101", "OSL", pastNoon(1))
	fmt.Println(millracetest.Values(d, Board))
	// Output: [MR101 to Oslo]
}

// An update of either table updates the result.
func ExampleJoinTables() {
	var (
		Names  = millrace.Topic[string, string]{Name: "names"}
		Cities = millrace.Topic[string, string]{Name: "cities"}
		Labels = millrace.Topic[string, string]{Name: "labels"}
	)
	t := millrace.NewTopology()
	names := millrace.ReadTable(t, Names, millrace.Store[string, string]{Name: "names"})
	cities := millrace.ReadTable(t, Cities, millrace.Store[string, string]{Name: "cities"})
	millrace.JoinTables(names, cities, func(_, name, city string) string { return name + " of " + city }).Write(Labels)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Names).Put("u1", "Ana", pastNoon(0))
	millracetest.InputOf(d, Cities).Put("u1", "Oslo", pastNoon(1))
	millracetest.InputOf(d, Names).Put("u1", "Anna", pastNoon(2))
	fmt.Printf("%q\n", millracetest.Values(d, Labels))
	// Output: ["Ana of Oslo" "Anna of Oslo"]
}

// When a customer moves, all their orders get the new address.
func ExampleJoinForeignKey() {
	var (
		Orders    = millrace.Topic[string, string]{Name: "orders"}
		Customers = millrace.Topic[string, string]{Name: "customers"}
		Parcels   = millrace.Store[string, string]{Name: "parcels"}
	)
	t := millrace.NewTopology()
	orders := millrace.ReadTable(t, Orders, millrace.Store[string, string]{Name: "orders"})
	cities := millrace.ReadTable(t, Customers, millrace.Store[string, string]{Name: "cities"})
	millrace.Materialize(millrace.JoinForeignKey(orders, cities,
		func(_, customer string) millrace.Optional[string] { return millrace.Some(customer) },
		func(_, _, city string) string { return city }), Parcels)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Customers).Put("ana", "Oslo", pastNoon(0))
	millracetest.InputOf(d, Orders).Put("o1", "ana", pastNoon(1))
	millracetest.InputOf(d, Orders).Put("o2", "ana", pastNoon(2))
	millracetest.InputOf(d, Customers).Put("ana", "Lima", pastNoon(3))
	fmt.Println(millracetest.Rows(d, Parcels))
	// Output: map[o1:Lima o2:Lima]
}
