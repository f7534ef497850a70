package local_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

// A joinRow is a row of any input of these tests.
type joinRow struct{ Key, At int64 }

func joinTopic(name string) millrace.Topic[int64, joinRow] {
	return millrace.Topic[int64, joinRow]{
		Name: name, Key: func(r joinRow) int64 { return r.Key }, Time: func(r joinRow) time.Time { return time.UnixMilli(r.At) },
	}
}

// joinInput binds a topic to a file for each count, whose rows are numbered from
// zero across the files.
func joinInput(t *testing.T, name string, row func(i int64) joinRow, counts ...int) local.Binding {
	t.Helper()
	dir, i := t.TempDir(), int64(0)
	for part, count := range counts {
		var text strings.Builder
		for range count {
			if err := json.NewEncoder(&text).Encode(row(i)); err != nil {
				t.Fatal(err)
			}
			i++
		}
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(part, ".jsonl")), []byte(text.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return local.From(joinTopic(name), file.JSONLines[joinRow](filepath.Join(dir, "*.jsonl")))
}

// expectJoined runs a topology to its end, and checks how many records joined has.
func expectJoined(t *testing.T, topology *millrace.Topology, joined millrace.Stream[int64, joinRow], want int64, inputs ...local.Binding) {
	t.Helper()
	out := joinTopic("out")
	joined.Write(out)
	app, err := local.New(topology, local.Config{StateDir: t.TempDir(), Partitions: 3},
		append(inputs, local.To(out, file.JSONLinesSink[joinRow](t.TempDir())))...)
	if err != nil {
		t.Fatal(err)
	}
	if err := app.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if stats := app.Stats(); !stats.Finished || stats.Written != want {
		t.Errorf("got %+v, want %d records written", stats, want)
	}
}

func streamSide(_ int64, event, _ joinRow) joinRow { return event }

func TestGlobalTableIsLoadedBeforeTheStreamIsRead(t *testing.T) {
	const rows, events = 1500, 20000
	for _, detours := range []int{0, 1} {
		t.Run(fmt.Sprint(detours, " stages before the join"), func(t *testing.T) {
			topology := millrace.NewTopology()
			stream := millrace.Read(topology, joinTopic("events"))
			table := millrace.ReadGlobalTable(topology, joinTopic("table"), millrace.Store[int64, joinRow]{Name: "table"})
			if detours > 0 {
				stream = millrace.ToTable(stream, millrace.Store[int64, joinRow]{Name: "first", NoCache: true}).Updates()
				stream = millrace.Rekey(stream, func(k int64, _ joinRow) int64 { return -k })
				stream = millrace.ToTable(stream, millrace.Store[int64, joinRow]{Name: "second", NoCache: true}).Updates()
			}
			// The events are older than all the rows, and need the last ones first.
			joined := millrace.JoinGlobal(stream, table, func(_ int64, e joinRow) int64 { return rows - 1 - e.At%rows }, streamSide)
			expectJoined(t, topology, joined, events,
				joinInput(t, "events", func(i int64) joinRow { return joinRow{0, i} }, events/2, events/2),
				joinInput(t, "table", func(i int64) joinRow { return joinRow{i, events + i} }, rows/3, rows/3*2))
		})
	}
}

func TestGraceEndsWithTheStreamBeforeTheTableRunsOn(t *testing.T) {
	topology := millrace.NewTopology()
	table := millrace.ReadTable(topology, joinTopic("table"), millrace.VersionedStore[int64, joinRow]{Name: "table", History: 10 * time.Millisecond})
	joined := millrace.JoinTable(millrace.Read(topology, joinTopic("events")), table, streamSide, millrace.Grace(5*time.Millisecond))
	row := func(i int64) joinRow { return joinRow{0, i} }
	expectJoined(t, topology, joined, 100, joinInput(t, "events", row, 100), joinInput(t, "table", row, 3000))
}
