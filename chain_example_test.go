//go:build go1.27

package millrace_test

import (
	"fmt"
	"strings"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// From Go 1.27 on, operators can be chained. This chain prices each item that is
// ordered, sums the cents by item, and then counts the items by their sum.
func Example_chained() {
	var (
		Orders = millrace.Topic[string, string]{Name: "orders"}
		Prices = millrace.Topic[string, int64]{Name: "prices"}
		Sums   = millrace.Store[string, int64]{Name: "sums"}
		Items  = millrace.Store[int64, int64]{Name: "items"}
	)
	t := millrace.NewTopology()
	prices := millrace.ReadTable(t, Prices, millrace.Store[string, int64]{Name: "price"})
	millrace.Read(t, Orders).
		FlatMap(func(_, order string) []string { return strings.Fields(order) }).
		Map(func(_, item string) string { return strings.ToLower(item) }).
		Rekey(func(_, item string) string { return item }).
		JoinTable(prices, func(_, _ string, cents int64) int64 { return cents }).
		Aggregate(Sums, func(_ string, sum, cents int64) int64 { return sum + cents }).
		GroupBy(func(item string, sum int64) (int64, string) { return sum, item }).
		Count(Items)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Prices).Put("tea", 200, pastNoon(0))
	millracetest.InputOf(d, Prices).Put("cake", 400, pastNoon(0))
	millracetest.InputOf(d, Orders).Put("ana", "Tea cake", pastNoon(1))
	millracetest.InputOf(d, Orders).Put("bo", "tea", pastNoon(2))
	fmt.Println(millracetest.Rows(d, Sums))
	fmt.Println(millracetest.Rows(d, Items))
	// Output:
	// map[cake:400 tea:400]
	// map[200:0 400:2]
}
