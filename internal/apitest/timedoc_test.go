package apitest_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// TestTimeExample runs the worked example of docs/time.md, and checks the
// page's table and status against it.
func TestTimeExample(t *testing.T) {
	// A click is its time, which spares compiling the operators for another type.
	clicks := topic{
		Name: "clicks",
		Key:  func(string) string { return "home" },
		Time: func(clock string) time.Time {
			at, _ := time.Parse(time.DateTime, "2030-01-01 "+clock)
			return at
		},
		Watermark: millrace.MaxDelay(10 * time.Second),
		IdleAfter: time.Minute,
	}
	results := millrace.Topic[millrace.Windowed[string], int64]{Name: "results"}
	stragglers := topic{Name: "stragglers"}
	topology := millrace.NewTopology()
	counts, late := millrace.CountWindows(millrace.Read(topology, clicks), millrace.Tumbling{Size: time.Minute}, millrace.WindowStore[string, int64]{Name: "per-minute"})
	counts.Write(results)
	late.Write(stragglers)

	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	d := millracetest.New(t, topology, millracetest.Config{Now: noon.Add(3 * time.Minute), SourcePartitions: map[string]int{"clicks": 2}})
	var table, status string
	row := func(event string) {
		clock := func(w millrace.Instant) string {
			if w.Time.IsZero() {
				return "none"
			}
			return w.Time.Format(time.TimeOnly)
		}
		output := ""
		for _, r := range millracetest.Records(d, results) {
			output += fmt.Sprintf("%s counts %d ", r.Key.Start.Format("15:04"), r.Value.Value)
		}
		output += strings.Repeat("late ", len(millracetest.Records(d, stragglers)))
		partitions := d.Status().Stages[0].Partitions
		table += fmt.Sprintf("| %s | %s | %s | %s | %s|\n", event, clock(partitions[0].Watermark), clock(partitions[1].Watermark), clock(lastStage(d).Input), output)
	}
	click := func(partition int, seconds time.Duration) {
		c := noon.Add(seconds * time.Second).Format(time.TimeOnly)
		millracetest.InputOf(d, clicks).Partition(partition).Send(c)
		row(fmt.Sprintf("%s in %d", c, partition))
	}
	click(0, 20)
	click(1, 50)
	click(0, 30)
	click(0, 15)
	click(0, 75)
	click(0, 55)
	click(1, 55)
	click(1, 70)
	click(0, 135)
	d.Sleep(30 * time.Second)
	status = d.Status().String()
	d.Sleep(30 * time.Second)
	row("a quiet minute")

	page, err := os.ReadFile("../../docs/time.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{table, callSites.ReplaceAllString(status, " (main.go:31)")} {
		if !strings.Contains(string(page), want) {
			t.Errorf("docs/time.md does not show\n%s", want)
		}
	}
}
