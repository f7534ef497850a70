package savepoint_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
	"github.com/millrace-streams/millrace/savepoint"
)

// A store is filled offline, for a job to start from, and read back.
func ExampleSetRows() {
	balances := millrace.Store[string, int64]{Name: "balances"}
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")

	var draft savepoint.Draft
	savepoint.SetRows(&draft, balances, func(yield func(millrace.Record[string, int64], error) bool) {
		yield(millrace.Record[string, int64]{Key: "ana", Value: millrace.Some[int64](100)}, nil)
	})
	if err := draft.Write(ctx, savepoint.Dir(dir)); err != nil {
		log.Fatal(err)
	}

	saved, err := savepoint.Open(ctx, savepoint.Dir(dir))
	if err != nil {
		log.Fatal(err)
	}
	for r, err := range savepoint.Rows(ctx, saved, balances) {
		fmt.Println(r.Key, r.Value, err)
	}
	_, _ = saved.Close(), os.RemoveAll(dir)
	// Output: ana 100 <nil>
}

// A store is renamed for an edited topology. The savepoint itself never changes.
func ExampleSavepoint_Edit() {
	dir, _ := os.MkdirTemp("", "example")
	before, after := filepath.Join(dir, "before"), filepath.Join(dir, "after")

	// A job, here the test driver's, leaves a savepoint.
	orders := millrace.Topic[string, int64]{Name: "orders"}
	t := millrace.NewTopology()
	millrace.Reduce(millrace.Read(t, orders), millrace.Store[string, int64]{Name: "sold"},
		func(_ string, total, n int64) int64 { return total + n })
	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, orders).Put("pizza", 3, d.Now())
	d.Savepoint(before)

	ctx := context.Background()
	old, err := savepoint.Open(ctx, savepoint.Dir(before))
	if err != nil {
		log.Fatal(err)
	}
	draft := old.Edit()
	draft.Rename("sold", "sales")
	if err := draft.Write(ctx, savepoint.Dir(after)); err != nil {
		log.Fatal(err)
	}

	edited, err := savepoint.Open(ctx, savepoint.Dir(after))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(old.Stores()[0].Name, "is now", edited.Stores()[0].Name)
	_, _, _ = old.Close(), edited.Close(), os.RemoveAll(dir)
	// Output: sold is now sales
}

// withoutTest stands in for a *testing.T.
type withoutTest struct{}

func (withoutTest) Helper()                           {}
func (withoutTest) Cleanup(func())                    {}
func (withoutTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
