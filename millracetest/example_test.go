package millracetest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/millracetest"
)

// withoutTest stands in for a *testing.T.
type withoutTest struct{}

func (withoutTest) Helper()                           {}
func (withoutTest) Cleanup(func())                    {}
func (withoutTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// A test sends records, and then looks at the output and the stores.
func ExampleNew() {
	var (
		Words  = millrace.Topic[string, string]{Name: "words", Key: strings.ToLower}
		Counts = millrace.Topic[string, int64]{Name: "counts"}
		Seen   = millrace.Store[string, int64]{Name: "seen"}
	)
	t := millrace.NewTopology()
	millrace.Count(millrace.Read(t, Words), Seen).Write(Counts)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{Partitions: 2})
	millracetest.InputOf(d, Words).Send("Mill", "race", "mill")
	for _, r := range millracetest.Records(d, Counts) {
		fmt.Println(r.Key, r.Value)
	}
	fmt.Println(millracetest.Rows(d, Seen))
	// Output:
	// mill 1
	// race 1
	// mill 2
	// map[mill:2 race:1]
}

// A crash goes back to the last commit.
func ExampleDriver_Crash() {
	var (
		Words = millrace.Topic[string, string]{Name: "words", Key: strings.ToLower}
		Seen  = millrace.Store[string, int64]{Name: "seen"}
	)
	t := millrace.NewTopology()
	millrace.Count(millrace.Read(t, Words), Seen)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Words).Send("kept")
	d.Commit()
	millracetest.InputOf(d, Words).Send("lost")
	d.Crash()
	fmt.Println(millracetest.Rows(d, Seen))
	// Output: map[kept:1]
}

// A test can expect the error that stops a topology.
func ExampleDriver_Try() {
	Words := millrace.Topic[string, string]{Name: "words"}
	t := millrace.NewTopology()
	millrace.Read(t, Words).Peek(func(_, word string) { panic("cannot stand " + word) })

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	err := d.Try(func() { millracetest.InputOf(d, Words).Send("spam") })
	if failed, ok := errors.AsType[*millrace.RecordError](err); ok {
		fmt.Println(failed.Topic, failed.Offset, failed.Cause)
	}
	// Output: words 0 panic: cannot stand spam
}

// Give the suite a codec of your own. It fails the test if that breaks a rule.
func ExampleCodecSuite() {
	millracetest.CodecSuite[[]byte]{
		Codec:         codec.JSON[[]byte](),
		Values:        [][]byte{{}, []byte("text"), {0, 0xff}},
		Deterministic: true,
	}.Run(withoutTest{})
	fmt.Println("passed")
	// Output: passed
}

// Give the suite a source of your own, and the rows that it has.
func ExampleSourceSuite() {
	rows := [][]int{{1}, {2, 3}, {4}}
	millracetest.SourceSuite[[]int]{
		New:  func() local.Source[[]int] { return local.SliceSource(rows) },
		Want: map[string][][]int{"0": rows},
	}.Run(withoutTest{})
}

// Give the suite a sink of your own, and a consumer's view of its destination.
func ExampleSinkSuite() {
	t := withoutTest{}
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	millracetest.SinkSuite[int]{
		New: func() local.Sink[int] { return file.JSONLinesSink[int](dir) },
		Row: func(i int) int { return i },
		Visible: func() (rows []int) {
			committed, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
			for _, path := range committed {
				for row, err := range local.Values(context.Background(), file.JSONLines[int](path)) {
					if err != nil {
						t.Fatalf("%v", err)
					}
					rows = append(rows, row)
				}
			}
			return rows
		},
	}.Run(t)
}
