package apitest_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/millrace-streams/millrace"
)

// needingCopies has each kind of operator that reads a table from beyond its stage. It
// calls pause between them.
func needingCopies(pause func(*millrace.Topology)) *millrace.Topology {
	topology := millrace.NewTopology()
	rows := millrace.ReadTable(topology, ordered("rows"), rowStore{Name: "rows"})
	moved := millrace.Rekey(rows.Updates(), func(_, v string) string { return v })
	p := millrace.NewProcessor[string](topology)
	millrace.UseTable(p, rows)
	pause(topology)
	millrace.OnRecord(p, moved, func(millrace.Context, string, string) error { return nil })
	pause(topology)
	millrace.JoinTable(moved, rows, appendText)
	pause(topology)
	millrace.JoinTables(rows, millrace.ToTable(moved, rowStore{Name: "moved"}), appendText)
	return topology
}

func TestPlanningHalfwayOrConcurrentlyChangesNoPlan(t *testing.T) {
	want := needingCopies(func(*millrace.Topology) {}).Describe()
	if strings.Count(want, " Copy (") != 3 || strings.Contains(want, "Mistakes") {
		t.Fatalf("want three copies and no mistakes in\n%s", want)
	}
	topology := needingCopies(func(halfway *millrace.Topology) { halfway.Describe() })
	var planners sync.WaitGroup
	for range 4 {
		planners.Go(func() {
			if err, got := topology.Validate(), topology.Describe(); got != want || err != nil {
				t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
			}
		})
	}
	planners.Wait()
}
