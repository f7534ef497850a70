package millrace_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// withoutTest stands in for a *testing.T.
type withoutTest struct{}

func (withoutTest) Helper()                           {}
func (withoutTest) Cleanup(func())                    {}
func (withoutTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// pastNoon returns a time that many minutes after a noon.
func pastNoon(minutes int) time.Time { return time.Date(2025, 3, 1, 12, minutes, 0, 0, time.UTC) }

// Lines are split into words, and the long ones are written in capitals.
func Example() {
	var (
		Lines = millrace.Topic[string, string]{Name: "lines"}
		Loud  = millrace.Topic[string, string]{Name: "loud"}
	)
	t := millrace.NewTopology()
	words := millrace.FlatMap(millrace.Read(t, Lines), func(_, line string) []string { return strings.Fields(line) })
	long := words.Filter(func(_, word string) bool { return len(word) > 3 })
	millrace.Map(long, func(_, word string) string { return strings.ToUpper(word) }).Write(Loud)

	// A program would hand t to local.New or kafka.New.
	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Lines).Send("the mill by the race")
	fmt.Println(millracetest.Values(d, Loud))
	// Output: [MILL RACE]
}

// Large payments take a way of their own, and then join the rest again.
func ExampleStream_Branch() {
	var (
		Payments = millrace.Topic[string, int64]{Name: "payments"}
		Charged  = millrace.Topic[string, int64]{Name: "charged"}
	)
	t := millrace.NewTopology()
	large, small := millrace.Read(t, Payments).Branch(func(_ string, cents int64) bool { return cents >= 1000 })
	discounted := millrace.Map(large, func(_ string, cents int64) int64 { return cents * 9 / 10 })
	small.Merge(discounted).Write(Charged)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Payments).Send(300, 2000)
	fmt.Println(millracetest.Values(d, Charged))
	// Output: [300 1800]
}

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

// Each sensor's highest reading is kept.
func ExampleReduce() {
	var (
		Readings = millrace.Topic[string, int64]{Name: "readings"}
		Highest  = millrace.Store[string, int64]{Name: "highest"}
	)
	t := millrace.NewTopology()
	millrace.Reduce(millrace.Read(t, Readings), Highest, func(_ string, highest, n int64) int64 { return max(highest, n) })

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	readings := millracetest.InputOf(d, Readings)
	readings.Put("attic", 31, pastNoon(0))
	readings.Put("cellar", -2, pastNoon(0))
	readings.Put("attic", 28, pastNoon(1))
	fmt.Println(millracetest.Rows(d, Highest))
	// Output: map[attic:31 cellar:-2]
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

// Streams of two types add to one score for each user.
func ExampleCogroup() {
	var (
		Posts  = millrace.Topic[string, string]{Name: "posts"}
		Votes  = millrace.Topic[string, int64]{Name: "votes"}
		Scores = millrace.Store[string, int64]{Name: "scores"}
	)
	t := millrace.NewTopology()
	posts := millrace.Fold(millrace.Read(t, Posts), func(_ string, score int64, _ string) int64 { return score + 10 })
	votes := millrace.Fold(millrace.Read(t, Votes), func(_ string, score, vote int64) int64 { return score + vote })
	millrace.Cogroup(millrace.Folds(posts, votes), Scores)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Posts).Put("ana", "hello", pastNoon(0))
	millracetest.InputOf(d, Votes).Put("ana", -1, pastNoon(1))
	fmt.Println(millracetest.Rows(d, Scores))
	// Output: map[ana:9]
}

// A record whose function fails becomes a dead letter, and the job goes on.
func ExampleTryMap() {
	var (
		Addresses = millrace.Topic[string, string]{Name: "addresses"}
		Domains   = millrace.Topic[string, string]{Name: "domains"}
		Failed    = millrace.Topic[string, millrace.DeadLetter]{Name: "failed"}
	)
	t := millrace.NewTopology()
	t.DeadLetterTo(Failed)
	millrace.TryMap(millrace.Read(t, Addresses), func(_ context.Context, _, address string) (string, error) {
		if _, domain, ok := strings.Cut(address, "@"); ok {
			return domain, nil
		}
		return "", errors.New("it has no @")
	}).Write(Domains)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Addresses).Send("ana", "bo@example.com")
	letter := millracetest.Values(d, Failed)[0]
	fmt.Println(millracetest.Values(d, Domains))
	fmt.Printf("offset %d, %s: %s\n", letter.Offset, letter.Value, letter.Cause)
	// Output:
	// [example.com]
	// offset 0, ana: it has no @
}

func ExampleAsyncMap() {
	var (
		Words      = millrace.Topic[string, string]{Name: "words"}
		Translated = millrace.Topic[string, string]{Name: "translated"}
	)
	// A real function would pass ctx to an HTTP or database client.
	translate := func(ctx context.Context, _, word string) (string, error) { return strings.ToUpper(word), ctx.Err() }

	t := millrace.NewTopology()
	millrace.AsyncMap(millrace.Read(t, Words), millrace.Async{Concurrency: 64, Timeout: 5 * time.Second}, translate).Write(Translated)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Words).Send("mill", "race")
	fmt.Println(millracetest.Values(d, Translated))
	// Output: [MILL RACE]
}
