package millrace_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// pastNoon returns a time that many minutes after a noon.
func pastNoon(minutes int) time.Time { return time.Date(2025, 3, 1, 12, minutes, 0, 0, time.UTC) }

// Words are counted: each becomes a key, and the store has its count.
func ExampleCount() {
	var (
		Lines = millrace.Topic[string, string]{Name: "lines"}
		Words = millrace.Store[string, int64]{Name: "words"}
	)
	t := millrace.NewTopology()
	words := millrace.FlatMap(millrace.Read(t, Lines), func(_, line string) []string { return strings.Fields(line) })
	millrace.Count(millrace.Rekey(words, func(_, word string) string { return word }), Words)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{Partitions: 2})
	millracetest.InputOf(d, Lines).Put("", "to be or not to be", pastNoon(0))
	fmt.Println(millracetest.Rows(d, Words))
	// Output: map[be:2 not:1 or:1 to:2]
}

// Each user's pages add up to a trail, and every update is emitted.
func ExampleAggregate() {
	var (
		Views  = millrace.Topic[string, string]{Name: "views"}
		Trails = millrace.Store[string, string]{Name: "trails", Initial: func() string { return "start" }}
		Out    = millrace.Topic[string, string]{Name: "out"}
	)
	t := millrace.NewTopology()
	millrace.Aggregate(millrace.Read(t, Views), Trails, func(_, trail, page string) string { return trail + ">" + page }).Write(Out)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Views).Put("ana", "menu", pastNoon(0))
	millracetest.InputOf(d, Views).Put("ana", "basket", pastNoon(1))
	fmt.Println(millracetest.Values(d, Out))
	// Output: [start>menu start>menu>basket]
}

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

// A window's count comes once the watermark has passed it. A record after that is late.
func ExampleCountWindows() {
	var (
		Views  = millrace.Topic[string, string]{Name: "views", Watermark: millrace.MaxDelay(time.Minute)}
		Counts = millrace.Topic[millrace.Windowed[string], int64]{Name: "counts"}
		Late   = millrace.Topic[string, string]{Name: "late"}
	)
	t := millrace.NewTopology()
	counts, late := millrace.CountWindows(millrace.Read(t, Views), millrace.Tumbling{Size: 10 * time.Minute},
		millrace.WindowStore[string, int64]{Name: "open"})
	counts.Write(Counts)
	late.Write(Late)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	views := millracetest.InputOf(d, Views)
	views.Put("menu", "ana", pastNoon(1))
	views.Put("menu", "bo", pastNoon(9))
	views.Put("menu", "cy", pastNoon(11))
	views.Put("menu", "dee", pastNoon(8))
	for _, r := range millracetest.Records(d, Counts) {
		fmt.Println(r.Key.Key, r.Key.Start.Format("15:04"), r.Value)
	}
	fmt.Println("late:", millracetest.Values(d, Late))
	// Output:
	// menu 12:00 2
	// late: [dee]
}
