package local_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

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

// A program sends records to its own job, and waits until they are safe.
func ExampleInbox() {
	var (
		Numbers = millrace.Topic[int64, int64]{Name: "numbers", Key: func(n int64) int64 { return n }}
		Squares = millrace.Topic[int64, int64]{Name: "squares"}
	)
	t := millrace.NewTopology()
	millrace.Map(millrace.Read(t, Numbers), func(_, n int64) int64 { return n * n }).Write(Squares)

	var inbox local.Inbox[int64]
	var squares []int64
	dir, _ := os.MkdirTemp("", "example")
	app, err := local.New(t, local.Config{StateDir: dir, CheckpointEvery: 10 * time.Millisecond},
		local.From(Numbers, &inbox),
		local.To(Squares, local.FuncSink(func(_ context.Context, n int64) error {
			squares = append(squares, n)
			return nil
		})))
	if err != nil {
		log.Fatal(err)
	}
	ctx, done := context.Background(), make(chan error)
	go func() { done <- app.Run(ctx) }()

	ack, err := inbox.Send(ctx, 2, 3)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("acknowledged:", ack.Wait(ctx) == nil)
	inbox.End()
	if err := <-done; err != nil {
		log.Fatal(err)
	}
	fmt.Println(squares)
	_ = os.RemoveAll(dir)
	// Output:
	// acknowledged: true
	// [4 9]
}

// A job stops with a savepoint, and another goes on from it with more partitions.
func ExampleApp_StopWithSavepoint() {
	var (
		Visits = millrace.Topic[int64, int64]{Name: "visits", Key: func(user int64) int64 { return user }}
		Counts = millrace.Topic[int64, int64]{Name: "counts"}
	)
	t := millrace.NewTopology()
	millrace.Count(millrace.Read(t, Visits), millrace.Store[int64, int64]{Name: "visits"}).Write(Counts)

	dir, _ := os.MkdirTemp("", "example")
	visitOnce := func(cfg local.Config, savepoint string) error {
		var inbox local.Inbox[int64]
		cfg.CheckpointEvery = 10 * time.Millisecond
		app, err := local.New(t, cfg, local.From(Visits, &inbox),
			local.To(Counts, local.FuncSink(func(_ context.Context, n int64) error {
				_, err := fmt.Println("visit", n)
				return err
			})))
		if err != nil {
			return err
		}
		ctx, done := context.Background(), make(chan error)
		go func() { done <- app.Run(ctx) }()
		ack, err := inbox.Send(ctx, 7)
		if err != nil {
			return err
		}
		return errors.Join(ack.Wait(ctx), app.StopWithSavepoint(ctx, savepoint), <-done)
	}
	first, second := filepath.Join(dir, "first"), filepath.Join(dir, "second")
	if err := visitOnce(local.Config{StateDir: filepath.Join(dir, "a"), Partitions: 1}, first); err != nil {
		log.Fatal(err)
	}
	if err := visitOnce(local.Config{StateDir: filepath.Join(dir, "b"), Partitions: 3, FromSavepoint: first}, second); err != nil {
		log.Fatal(err)
	}
	_ = os.RemoveAll(dir)
	// Output:
	// visit 1
	// visit 2
}

// A source is read with no job.
func ExampleValues() {
	for n, err := range local.Values(context.Background(), local.SliceSource([]int64{1, 2})) {
		fmt.Println(n, err)
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
}
