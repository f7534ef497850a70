package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace/query"
)

// serve does the work of --listen around job, which runs app and reports whether
// its input has ended. If it has, serving goes on until ctx ends.
func serve(ctx context.Context, app query.App, s settings, kept bool, stdout io.Writer, job func() (ended bool, _ error)) (err error) {
	if s.listen == "" {
		_, err = job()
		return err
	}
	cfg := query.Config{
		Addr: s.listen, Token: os.Getenv("MILLRACE_SERVER_TOKEN"), AdminToken: os.Getenv("MILLRACE_SERVER_ADMIN_TOKEN"),
		EncryptedElsewhere: os.Getenv("MILLRACE_SERVER_ENCRYPTED_ELSEWHERE") == "true",
	}
	if kept {
		cfg.Savepoints = filepath.Join(s.out, "savepoints")
	}
	server, err := query.Listen(app, cfg)
	if err != nil {
		return fmt.Errorf("--listen: %w (here, a token is given in $MILLRACE_SERVER_TOKEN, and EncryptedElsewhere as MILLRACE_SERVER_ENCRYPTED_ELSEWHERE=true)", err)
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	fmt.Fprintf(stdout, "The console and the stores are at %s\n", server.URL())

	ended, err := job()
	if err == nil && ended && ctx.Err() == nil {
		fmt.Fprintf(stdout, "\nStill serving %s until interrupted.\n", server.URL())
		<-ctx.Done()
	}
	return err
}
