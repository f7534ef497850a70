package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/millrace-streams/millrace/local"
)

// runWithProgress runs app, and writes a line to w each second and at the end.
func runWithProgress(ctx context.Context, app *local.App, w io.Writer) error {
	start := time.Now()
	report := func() {
		if s := app.Stats(); s.Read > 0 {
			fmt.Fprintf(w, "%5.1fs  read %d  written %d  late %d  checkpoints %d\n",
				time.Since(start).Seconds(), s.Read, s.Written, s.Late, s.Checkpoints)
		}
	}
	defer report()

	done := make(chan error)
	go func() { done <- app.Run(ctx) }()
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
			report()
		case err := <-done:
			return err
		}
	}
}
