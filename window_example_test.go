package millrace_test

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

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

// A pause of more than ten minutes ends a visit.
func ExampleAggregateWindows() {
	var (
		Views  = millrace.Topic[string, string]{Name: "views", Watermark: millrace.InOrder()}
		Visits = millrace.Topic[millrace.Windowed[string], string]{Name: "visits"}
		Open   = millrace.WindowStore[string, string]{Name: "open", Merge: func(_, a, b string) string { return a + b }}
	)
	t := millrace.NewTopology()
	visits, _ := millrace.AggregateWindows(millrace.Read(t, Views), millrace.Sessions{Gap: 10 * time.Minute}, Open,
		func(_, trail, page string) string { return trail + "/" + page })
	visits.Write(Visits)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	views := millracetest.InputOf(d, Views)
	views.Put("ana", "menu", pastNoon(0))
	views.Put("ana", "basket", pastNoon(4))
	views.Put("ana", "help", pastNoon(30))
	d.Finish()
	for _, r := range millracetest.Records(d, Visits) {
		fmt.Println(r.Key.Key, r.Key.End.Sub(r.Key.Start), r.Value)
	}
	// Output:
	// ana 4m0s /menu/basket
	// ana 0s /help
}

// A window emits a result after every two records, and another when it is complete.
func ExamplePanes() {
	var (
		Keys  = millrace.Topic[string, string]{Name: "keys", Watermark: millrace.InOrder()}
		Typed = millrace.Topic[millrace.Windowed[string], millrace.Pane[string]]{Name: "typed"}
	)
	t := millrace.NewTopology()
	words, _ := millrace.ReduceWindows(millrace.Read(t, Keys), millrace.Tumbling{Size: time.Hour},
		millrace.WindowStore[string, string]{Name: "words"}, func(_, word, letter string) string { return word + letter },
		millrace.FireEarly(millrace.Trigger{Count: 2}))
	millrace.Panes(words).Write(Typed)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	for minute, letter := range []string{"t", "e", "a"} {
		millracetest.InputOf(d, Keys).Put("ana", letter, pastNoon(minute))
	}
	d.Finish()
	for _, pane := range millracetest.Values(d, Typed) {
		fmt.Println(pane.Value, pane.Timing)
	}
	// Output:
	// te early
	// tea on time
}
