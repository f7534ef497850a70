package millrace_test

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func ExampleDeduplicateBy() {
	payments := millrace.Topic[string, string]{Name: "payments", Watermark: millrace.InOrder()}
	booked := millrace.Topic[string, string]{Name: "booked"}

	t := millrace.NewTopology()
	unique, _ := millrace.DeduplicateBy(millrace.Read(t, payments),
		func(_, invoice string) string { return invoice }, millrace.Deduplication{For: time.Hour})
	unique.Write(booked)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	in := millracetest.InputOf(d, payments)
	in.Put("ann", "invoice 1", time.Unix(0, 0))
	in.Put("ann", "invoice 2", time.Unix(10, 0))
	in.Put("ann", "invoice 1", time.Unix(20, 0))
	d.Finish()
	fmt.Printf("%q\n", millracetest.Values(d, booked))
	// Output: ["invoice 1" "invoice 2"]
}

func ExampleRankRows() {
	type (
		place  = millrace.Ranked[string]
		holder = millrace.Entry[string, int64]
	)
	scores := millrace.Topic[string, int64]{Name: "scores"}
	podium := millrace.Topic[place, holder]{Name: "podium"}

	t := millrace.NewTopology()
	players := millrace.ReadTable(t, scores, millrace.Store[string, int64]{Name: "players"})
	millrace.RankRows(players, func(string, int64) string { return "all" },
		2, millrace.Descending(func(score int64) int64 { return score }),
		millrace.Store[place, holder]{Name: "top"}).Write(podium)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	in := millracetest.InputOf(d, scores)
	in.Put("ann", 30, time.Unix(1, 0))
	in.Put("bob", 20, time.Unix(2, 0))
	in.Put("cy", 10, time.Unix(3, 0)) // changes no rank
	in.Delete("ann", time.Unix(4, 0))
	for _, r := range millracetest.Records(d, podium) {
		fmt.Println(r.Key.Rank, r.Value)
	}
	// Output:
	// 1 {ann 30}
	// 2 {bob 20}
	// 1 {bob 20}
	// 2 {cy 10}
}

// A driver's place is forgotten after ten minutes, and so are the matches that it was in.
func ExampleJoinTablesOn() {
	riders := millrace.Topic[string, string]{Name: "riders"}
	drivers := millrace.Topic[string, string]{Name: "drivers", Watermark: millrace.InOrder()}
	matches := millrace.Topic[millrace.Pair[string, string, string], string]{Name: "matches"}

	t := millrace.NewTopology()
	district := func(_, district string) string { return district }
	millrace.JoinTablesOn(
		millrace.ReadTable(t, riders, millrace.Store[string, string]{Name: "waiting"}),
		millrace.ReadTable(t, drivers, millrace.Store[string, string]{Name: "free", TTL: 10 * time.Minute}),
		district, district, func(on, _, _ string) string { return "in " + on },
	).Write(matches)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, riders).Put("ann", "Soho", time.Unix(0, 0))
	free := millracetest.InputOf(d, drivers)
	free.Put("dan", "Soho", time.Unix(0, 0))
	free.Put("eve", "Soho", time.Unix(900, 0))
	for _, r := range millracetest.Records(d, matches) {
		fmt.Println(r.Key.Left, r.Key.Right, r.Value)
	}
	// Output:
	// ann dan in Soho
	// ann eve in Soho
	// ann dan none
}
