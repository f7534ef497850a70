package local_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// A finished job stays finished, so the second run adds nothing.
func ExampleNew() {
	var (
		Numbers = millrace.Topic[int64, int64]{Name: "numbers", Key: func(n int64) int64 { return n }}
		Odd     = millrace.Topic[int64, int64]{Name: "odd"}
	)
	t := millrace.NewTopology()
	millrace.Read(t, Numbers).Filter(func(_, n int64) bool { return n%2 == 1 }).Write(Odd)

	dir, _ := os.MkdirTemp("", "example")
	app, err := local.New(t, local.Config{StateDir: dir},
		local.From(Numbers, local.SliceSource([]int64{1, 2, 3})),
		local.To(Odd, local.FuncSink(func(_ context.Context, n int64) error {
			_, err := fmt.Println(n)
			return err
		})))
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		if err := app.Run(context.Background()); err != nil {
			log.Fatal(err)
		}
		fmt.Println("read", app.Stats().Read)
	}
	_ = os.RemoveAll(dir)
	// Output:
	// 1
	// 3
	// read 3
	// read 0
}
