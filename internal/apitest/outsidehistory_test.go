package apitest_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestLookupOutsideTheHistoryIsLate(t *testing.T) {
	topology := millrace.NewTopology()
	rows := millrace.ReadTable(topology, topic{Name: "table"}, lastTenMillis).Filter(func(_, v string) bool { return v != "hidden" })
	in := millrace.Read(topology, topic{Name: "in"})
	joined := millrace.LeftJoinTable(in, rows, pair)
	joined.Write(out)
	millrace.OutsideHistory(in, joined).Write(lateEvents)

	var log bytes.Buffer
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})}
	d.send("table", "k=old@1 j=only@1 h=hidden@1 g=gone@1 g=∅@20 k=new@100")
	d.send("in", "k=a@90 j=b@5 h=c@5 none=d@90")
	d.expect(t, "k=a+old@90 j=b+only@5 h=c+none@5 none=d+none@90")
	if expect(t, d, lateEvents, ""); log.Len() > 0 {
		t.Errorf("the log is %q", &log)
	}
	d.send("in", "k=e@89 g=f@5")
	d.expect(t, "k=e+none@89 g=f+none@5")
	expect(t, d, lateEvents, "k=e@89 g=f@5")
	if late := d.Counts().Late; late != 2 || strings.Count(log.String(), "History") != 1 || !strings.Contains(log.String(), "offset 4") {
		t.Errorf("%d are late, and the log is %q", late, &log)
	}
}

func TestEveryKindOfLookupCountsWhatHasExpired(t *testing.T) {
	for name, lookUp := range map[string]func(textStream, millrace.Table[string, string]){
		"inner": func(s textStream, rows millrace.Table[string, string]) { millrace.JoinTable(s, rows, appendText) },
		"grace": func(s textStream, rows millrace.Table[string, string]) {
			millrace.JoinTable(s, rows, appendText, millrace.Grace(ms(1)))
		},
		"waiting": func(s textStream, rows millrace.Table[string, string]) {
			millrace.JoinTable(s, rows, appendText, millrace.Waiting())
		},
		"processor": func(s textStream, rows millrace.Table[string, string]) {
			p := millrace.NewProcessor[string](s.Topology())
			table := millrace.UseTable(p, rows)
			millrace.OnRecord(p, s, func(c millrace.Context, k, _ string) error {
				table.GetAsOf(c, k, c.Time())
				return nil
			})
		},
	} {
		topology := millrace.NewTopology()
		lookUp(millrace.Read(topology, ordered("in")), millrace.ReadTable(topology, ordered("table"), lastTenMillis))
		d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Logger: slog.New(slog.DiscardHandler)})}
		d.send("table", "k=old@1 k=new@100")
		d.send("in", "k=a@99 k=b@5")
		if late := d.Counts().Late; late != 1 {
			t.Errorf("%s counts %d late records, want 1", name, late)
		}
	}
}

func TestOutsideHistoryNeedsAJoinAndItsInput(t *testing.T) {
	topology := millrace.NewTopology()
	in, other := millrace.Read(topology, ordered("in")), millrace.Read(topology, ordered("other"))
	joined := millrace.JoinTable(in, millrace.ReadTable(topology, ordered("table"), lastTenMillis), appendText)
	millrace.OutsideHistory(other, joined)
	millrace.OutsideHistory(in, joined.Merge(other))
	expectMistakes(t, topology, "is not a join of the first", "is not a join of the first")
}

func TestWriteOutsideTheHistoryIsLoggedOnce(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.ReadTable(topology, topic{Name: "table"}, lastTenMillis)
	var log bytes.Buffer
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})}
	d.send("table", "k=new@100 k=a@90 k=b@89 k=c@1")
	if dropped := d.Counts().Dropped; dropped != 2 || strings.Count(log.String(), "History") != 1 || !strings.Contains(log.String(), "offset 2") {
		t.Errorf("%d are dropped, and the log is %q", dropped, &log)
	}
}
