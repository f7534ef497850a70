package savepoint_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/millrace-streams/millrace"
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
