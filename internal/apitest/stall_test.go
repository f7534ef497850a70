package apitest_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestHoldIsNoStallWhileItsInputAdvances(t *testing.T) {
	const long = 15 * time.Minute
	for name, test := range map[string]struct {
		build  func(l, r textStream)
		stalls bool
	}{
		"left join": {build: func(l, r textStream) { millrace.LeftJoinStreams(l, r, millrace.Within{After: long}, pair) }},
		"sessions": {build: func(l, r textStream) {
			millrace.ReduceWindows(l.Merge(r), millrace.Sessions{Gap: long}, letters, appendText, millrace.StampEarliest())
		}},
		"tumbling": {build: func(l, r textStream) {
			millrace.ReduceWindows(l.Merge(r), millrace.Tumbling{Size: long}, letters, appendText, millrace.StampEarliest())
		}},
		"a batch that never fills": {stalls: true, build: func(l, r textStream) {
			results, _ := millrace.ReduceWindows(l.Merge(r), millrace.Batches{Size: 1000}, letters, appendText, millrace.StampEarliest())
			countByTens(millrace.Rekey(results.Updates(), func(w window, _ string) string { return w.Key }))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			topology := millrace.NewTopology()
			test.build(millrace.Read(topology, ordered("l")), millrace.Read(topology, ordered("r")))
			var log bytes.Buffer
			d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Now: at(0), Logger: slog.New(slog.NewTextHandler(&log, nil))})}
			for range 60 {
				d.send("l", fmt.Sprint("a=x@", d.Now().UnixMilli()))
				d.send("r", fmt.Sprint("b=x@", d.Now().UnixMilli()))
				d.Sleep(5 * time.Second)
			}
			if strings.Contains(log.String(), "stalled") != test.stalls {
				t.Fatalf("with inputs that advance, the log is %q", &log)
			}
			if d.Sleep(time.Minute); !strings.Contains(log.String(), "stalled") {
				t.Error("quiet inputs gave no warning")
			}
		})
	}
}
