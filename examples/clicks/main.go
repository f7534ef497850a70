// Clicks gathers the clicks of made-up visitors into sessions, prints each
// session when it ends, and serves the open ones over HTTP until it is
// interrupted. It shows an Inbox, session windows that close on a quiet input,
// and live queries.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

// gap is the pause that ends a session. It is short so that there is something to see.
const gap = 3 * time.Second

type click struct {
	User string
	At   time.Time
}

type session struct {
	User   string
	Length time.Duration
	Clicks int64
}

var (
	clicks = millrace.Topic[string, click]{
		Name:      "clicks",
		Key:       func(c click) string { return c.User },
		Time:      func(c click) time.Time { return c.At },
		Watermark: millrace.MaxDelay(time.Second),

		// Without these, the last session would stay open until somebody clicks.
		IdleAfter:   time.Second,
		FollowClock: true,
	}
	sessions = millrace.WindowStore[string, int64]{Name: "sessions", Retention: time.Hour}
	ended    = millrace.Topic[millrace.Windowed[string], session]{Name: "ended"}
)

// newApp reads clicks from an inbox, and calls report with each session that ends.
func newApp(dir string, inbox *local.Inbox[click], report func(context.Context, session) error) (*local.App, error) {
	t := millrace.NewTopology()
	counts, _ := millrace.CountWindows(millrace.Read(t, clicks), millrace.Sessions{Gap: gap}, sessions)
	millrace.Map(counts.Updates(), func(w millrace.Windowed[string], n int64) session {
		return session{w.Key, w.End.Sub(w.Start), n}
	}).Write(ended)

	return local.New(t, local.Config{StateDir: dir},
		local.From(clicks, inbox),
		local.To(ended, local.FuncSink(report)))
}

func main() {
	listen := flag.String("listen", "localhost:7070", "the `address` to serve queries on")
	flag.Parse()
	if err := run(*listen); err != nil {
		log.Fatal(err)
	}
}

func run(listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "clicks")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	var inbox local.Inbox[click]
	app, err := newApp(dir, &inbox, func(_ context.Context, s session) error {
		_, err := fmt.Printf("%s left after %v; clicks: %d\n", s.User, s.Length, s.Clicks)
		return err
	})
	if err != nil {
		return err
	}
	server, err := query.Listen(app, query.Config{Addr: listen})
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }()
	fmt.Printf("Open %[1]s, or run: curl %[1]s/v1/stores/sessions/keys/ana\n", server.URL())

	go browse(ctx, &inbox)
	return app.Run(ctx)
}

// browse clicks until the inbox takes no more.
func browse(ctx context.Context, inbox *local.Inbox[click]) {
	users := []string{"ana", "bo", "cy", "dee", "eli"}
	for now := range time.Tick(400 * time.Millisecond) {
		if _, err := inbox.Send(ctx, click{users[rand.N(len(users))], now}); err != nil {
			return
		}
	}
}
