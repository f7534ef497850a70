package millrace_test

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// A record comes once the watermark has passed it, after all that are earlier.
func ExampleStream_SortByTime() {
	var (
		Moves  = millrace.Topic[string, string]{Name: "moves", Watermark: millrace.MaxDelay(5 * time.Minute)}
		Sorted = millrace.Topic[string, string]{Name: "sorted"}
	)
	t := millrace.NewTopology()
	sorted, _ := millrace.Read(t, Moves).SortByTime()
	sorted.Write(Sorted)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	moves := millracetest.InputOf(d, Moves)
	moves.Put("parcel", "shipped", pastNoon(4))
	moves.Put("parcel", "packed", pastNoon(2))
	moves.Put("parcel", "delivered", pastNoon(30))
	fmt.Println(millracetest.Values(d, Sorted))
	// Output: [packed shipped]
}

// Each reading comes with the mean of the last ten minutes.
func ExampleSummarizeOver() {
	var (
		Readings = millrace.Topic[string, float64]{Name: "readings", Watermark: millrace.MaxDelay(5 * time.Minute)}
		Lines    = millrace.Topic[string, string]{Name: "lines"}
	)
	t := millrace.NewTopology()
	lines, _ := millrace.SummarizeOver(millrace.Read(t, Readings), millrace.Frame{Span: 10 * time.Minute},
		millrace.Store[string, float64]{Name: "means"}, millrace.Mean(func(degrees float64) float64 { return degrees }),
		func(_ string, degrees, mean float64) string { return fmt.Sprint(degrees, "/", mean) })
	lines.Write(Lines)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	readings := millracetest.InputOf(d, Readings)
	readings.Put("oven", 200, pastNoon(4))
	readings.Put("oven", 100, pastNoon(0))
	readings.Put("oven", 240, pastNoon(12))
	d.Finish()
	fmt.Println(millracetest.Values(d, Lines))
	// Output: [100/100 200/150 240/220]
}

// A meter's readings become what was used between them.
func ExampleWithPrevious() {
	var (
		Meters = millrace.Topic[string, int64]{Name: "meters", Watermark: millrace.InOrder()}
		Used   = millrace.Topic[string, int64]{Name: "used"}
	)
	t := millrace.NewTopology()
	used, _ := millrace.WithPrevious(millrace.Read(t, Meters), func(_ string, now int64, before millrace.Optional[int64]) int64 {
		return now - before.Or(now)
	})
	used.Write(Used)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	for minute, reading := range []int64{500, 512, 530} {
		millracetest.InputOf(d, Meters).Put("kitchen", reading, pastNoon(minute))
	}
	d.Finish()
	fmt.Println(millracetest.Values(d, Used))
	// Output: [0 12 18]
}

// Three failed logins, then a success, within five minutes.
func ExampleMatchPattern() {
	var (
		Logins = millrace.Topic[string, bool]{Name: "logins", Watermark: millrace.MaxDelay(time.Minute)}
		Alerts = millrace.Topic[string, string]{Name: "alerts"}
	)
	t := millrace.NewTopology()
	alerts, _, _ := millrace.MatchPattern(millrace.Read(t, Logins), millrace.Pattern[bool]{
		Steps: []millrace.Step[bool]{
			{Name: "failures", Where: func(ok bool) bool { return !ok }, Times: 3},
			{Name: "success", Where: func(ok bool) bool { return ok }},
		},
		Within: 5 * time.Minute, Skip: millrace.SkipPastLast,
	}, func(user string, m millrace.Match[bool]) string {
		return user + " got in at " + m.End().Format("15:04")
	})
	alerts.Write(Alerts)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	for minute, ok := range []bool{false, false, false, false, true} {
		millracetest.InputOf(d, Logins).Put("ana", ok, pastNoon(minute))
		millracetest.InputOf(d, Logins).Put("bo", ok || minute >= 2, pastNoon(minute))
	}
	d.Finish()
	fmt.Println(millracetest.Values(d, Alerts))
	// Output: [ana got in at 12:04]
}
