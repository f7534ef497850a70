package apitest_test

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// runBehind sends records to sessions and a join, each with windows of 1 ms behind
// it, and returns the results of those. With finish it ends the input.
func runBehind(t *testing.T, cfg local.Config, finish bool, records ...textRecord) map[string]string {
	t.Helper()
	topology := millrace.NewTopology()
	all := millrace.Read(topology, ordered("in"))
	left, right := all.Branch(func(_, v string) bool { return v == "l" })
	joined, _, _ := millrace.JoinStreams(left, right, millrace.Within{Before: ms(100), After: ms(100)}, appendText, millrace.Named("pairs"))
	sessions, _ := millrace.ReduceWindows(all, millrace.Sessions{Gap: ms(5)}, letters, appendText)
	for name, s := range map[string]textStream{"join": joined, "session": millrace.Rekey(sessions.Updates(), func(w window, _ string) string { return w.Key })} {
		next, _ := millrace.ReduceWindows(s, millrace.Tumbling{Size: ms(1)}, millrace.WindowStore[string, string]{Name: "after-" + name}, appendText)
		millrace.Rekey(next.Updates(), func(w window, _ string) string { return name + " " + keyText(w) }).Write(out)
	}

	var inbox local.Inbox[textRecord]
	results := &lastValues{rows: map[string]string{}}
	cfg.Logger, cfg.CheckpointEvery = slog.New(slog.DiscardHandler), ms(10)
	app, err := local.New(topology, cfg, local.FromRecords(topic{Name: "in"}, &inbox), local.ToRecords(out, results))
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() { done <- app.Run(ctx) }()
	ack, err := inbox.Send(ctx, records...)
	if err == nil {
		err = ack.Wait(ctx)
	}
	if finish {
		inbox.End()
	} else {
		stop()
	}
	if runErr := <-done; err != nil || runErr != nil {
		t.Fatal(err, runErr)
	}
	return results.rows
}

func textAt(key, value string, millis int64) textRecord {
	return textRecord{Key: key, Value: millrace.Some(value), Time: at(millis)}
}

// The first release saved testdata/behind after a=r@1000 and b=l@1001. It took no
// record from behind, and so had passed on a higher watermark than these allow.
func TestFirstReleasesSessionsAndJoinsTakeRecordsFromBehind(t *testing.T) {
	cfg := local.Config{StateDir: t.TempDir(), Partitions: 1}
	if err := os.CopyFS(filepath.Join(cfg.StateDir, "checkpoints"), os.DirFS("testdata/behind")); err != nil {
		t.Fatal(err)
	}
	got := runBehind(t, cfg, true, textAt("a", "l", 1000), textAt("c", "l", 997))
	want := map[string]string{"join a[1001,1002)": "lr", "session a[1000,1001)": "rl", "session b[1001,1002)": "l", "session c[1000,1001)": "l"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
