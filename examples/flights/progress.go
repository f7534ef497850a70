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
	return withProgress(w, func() error { return app.Run(ctx) }, func() string {
		if s := app.Stats(); s.Read > 0 {
			return fmt.Sprintf("read %d  written %d  late %d  checkpoints %d", s.Read, s.Written, s.Late, s.Checkpoints)
		}
		return ""
	})
}

// withProgress does work, and writes the lines that are not empty.
func withProgress(w io.Writer, work func() error, line func() string) error {
	start := time.Now()
	report := func() {
		if line := line(); line != "" {
			fmt.Fprintf(w, "%5.1fs  %s\n", time.Since(start).Seconds(), line)
		}
	}
	defer report()

	done := make(chan error)
	go func() { done <- work() }()
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
			report()
		case err := <-done:
			return err
		}
	}
}
