package millrace_test

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
	"github.com/millrace-streams/millrace/sketch"
)

// Three aggregators fill one struct in one pass.
func ExampleCombine() {
	type Call struct {
		User   string
		Millis int64
	}
	type Figures struct {
		Calls, Users int64
		Median       float64
	}
	var (
		Calls = millrace.Topic[string, Call]{Name: "calls"}
		Pages = millrace.Store[string, Figures]{Name: "pages"}
	)
	t := millrace.NewTopology()
	millrace.Summarize(millrace.Read(t, Calls), Pages, millrace.Combine(func(f *Figures) []millrace.Field[Call] {
		return []millrace.Field[Call]{
			millrace.CountAll[Call]().Into(&f.Calls),
			millrace.CountDistinct(func(c Call) string { return c.User }).Into(&f.Users),
			sketch.Quantile(0.5, func(c Call) int64 { return c.Millis }).Into(&f.Median),
		}
	}))

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	for minute, c := range []Call{{"ana", 20}, {"bo", 900}, {"ana", 30}} {
		millracetest.InputOf(d, Calls).Put("menu", c, pastNoon(minute))
	}
	menu := millracetest.Rows(d, Pages)["menu"]
	fmt.Printf("%d calls by %d users, of about %.0f ms\n", menu.Calls, menu.Users, menu.Median)
	// Output: 3 calls by 2 users, of about 30 ms
}

// When the lowest offer is withdrawn, the next takes its place. With the last, the group goes.
func ExampleSummarizeGroups() {
	var (
		Offers = millrace.Topic[string, int64]{Name: "offers"}
		Lowest = millrace.Topic[string, int64]{Name: "lowest"}
	)
	t := millrace.NewTopology()
	offers := millrace.ReadTable(t, Offers, millrace.Store[string, int64]{Name: "by-seller"})
	all := millrace.GroupBy(offers, func(_ string, price int64) (string, int64) { return "all", price })
	millrace.SummarizeGroups(all, millrace.Store[string, int64]{Name: "least"}, millrace.Min(func(price int64) int64 { return price })).Write(Lowest)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	in := millracetest.InputOf(d, Offers)
	in.Put("ana", 12, pastNoon(0))
	in.Put("bo", 9, pastNoon(1))
	in.Delete("bo", pastNoon(2))
	in.Delete("ana", pastNoon(3))
	for _, r := range millracetest.Records(d, Lowest) {
		fmt.Println(r.Value)
	}
	// Output:
	// 12
	// 9
	// 12
	// none
}

// The second sale is in April by UTC, but still in March by the shop's clocks.
func ExampleMonths() {
	var (
		Sales   = millrace.Topic[string, int64]{Name: "sales", Watermark: millrace.InOrder()}
		Monthly = millrace.Topic[millrace.Windowed[string], int64]{Name: "monthly"}
	)
	zone := time.FixedZone("UTC-5", -5*60*60)
	t := millrace.NewTopology()
	monthly, _ := millrace.SummarizeWindows(millrace.Read(t, Sales), millrace.Months{Location: zone},
		millrace.WindowStore[string, int64]{Name: "open"}, millrace.Sum(func(amount int64) int64 { return amount }))
	monthly.Write(Monthly)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	sales := millracetest.InputOf(d, Sales)
	sales.Put("shop", 10, time.Date(2025, time.March, 15, 12, 0, 0, 0, time.UTC))
	sales.Put("shop", 5, time.Date(2025, time.April, 1, 3, 0, 0, 0, time.UTC))
	sales.Put("shop", 7, time.Date(2025, time.April, 1, 6, 0, 0, 0, time.UTC))
	d.Finish()
	for _, r := range millracetest.Records(d, Monthly) {
		fmt.Println(r.Key.Start.In(zone).Month(), r.Value)
	}
	// Output:
	// March 15
	// April 7
}

// The hour's count so far comes every twenty minutes.
func ExampleCumulating() {
	var (
		Views = millrace.Topic[string, string]{Name: "views", Watermark: millrace.InOrder()}
		SoFar = millrace.Topic[millrace.Windowed[string], int64]{Name: "so-far"}
	)
	t := millrace.NewTopology()
	soFar, _ := millrace.CountWindows(millrace.Read(t, Views),
		millrace.Cumulating{Period: millrace.Tumbling{Size: time.Hour}, Step: millrace.Tumbling{Size: 20 * time.Minute}},
		millrace.WindowStore[string, int64]{Name: "open"})
	soFar.Write(SoFar)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	for _, minute := range []int{5, 10, 45} {
		millracetest.InputOf(d, Views).Put("menu", "ana", pastNoon(minute))
	}
	d.Finish()
	for _, r := range millracetest.Records(d, SoFar) {
		fmt.Println(r.Key.Start.Format("15:04"), "to", r.Key.End.Format("15:04"), r.Value)
	}
	// Output:
	// 12:00 to 12:20 2
	// 12:00 to 12:40 2
	// 12:00 to 13:00 3
}

// A visit waits half an hour after a video, and five minutes after any other page.
func ExampleDynamicSessions() {
	var (
		Views  = millrace.Topic[string, string]{Name: "views", Watermark: millrace.InOrder()}
		Visits = millrace.Topic[millrace.Windowed[string], int64]{Name: "visits"}
	)
	gap := func(page string) time.Duration {
		if page == "video" {
			return 30 * time.Minute
		}
		return 5 * time.Minute
	}
	t := millrace.NewTopology()
	visits, _ := millrace.CountWindows(millrace.Read(t, Views), millrace.DynamicSessions[string]{Gap: gap, MaxGap: 30 * time.Minute},
		millrace.WindowStore[string, int64]{Name: "open"})
	visits.Write(Visits)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	views := millracetest.InputOf(d, Views)
	views.Put("ana", "video", pastNoon(0))
	views.Put("ana", "menu", pastNoon(28))
	views.Put("ana", "help", pastNoon(40))
	d.Finish()
	for _, r := range millracetest.Records(d, Visits) {
		fmt.Println(r.Key.Start.Format("15:04"), "to", r.Key.End.Format("15:04"), r.Value)
	}
	// Output:
	// 12:00 to 12:33 2
	// 12:40 to 12:45 1
}
