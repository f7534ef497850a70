package barrier

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// These records are of progress format 1. Every later release must read them, so
// they never change.
func TestBarrierRecordsOfVersion1(t *testing.T) {
	log := progress.NewLog("app-progress")
	s := NewTracker(log, &plan.Partitioned{Physical: new(plan.Physical)}, true, 0)
	for key, value := range map[string]string{
		"cut":           "\x01d" + `{"id":1766677500000000007,"generation":4,"location":"/data/savepoint","hold":true,"outcome":"stop"}`,
		"task/counts-2": "\x01n" + "cut/1/2\x00\x02\x0e\x04" + "cut/1/3\x00\x02\x0e\x02" + "done/1/2\x00\x01\x02" + "done/1/3\x00\x00",
	} {
		if err := applyRecord(log, key, value); err != nil {
			t.Fatalf("%s: %v", key, err)
		}
	}

	const id = 1766677500000000007
	want := Barrier{ID: id, Generation: 4, Location: "/data/savepoint", Hold: true, Outcome: Stop}
	if got, err := progress.Document[Barrier](log, Key); err != nil || *got != want || StoppedAt(log) != id {
		t.Errorf("the barrier is %+v, %v; want %+v", got, err, want)
	}

	// At barrier 7, both are aligned, and the first has quiesced and finished.
	stage := &graph.Stage{ID: 1}
	for partition, want := range map[int][3]bool{2: {true, true, true}, 3: {true, false, false}} {
		got := [3]bool{s.hasReached(7, aligned)(stage, partition), s.hasReached(7, quiesced)(stage, partition), s.isDone(stage, partition)}
		if got != want {
			t.Errorf("partition %d is aligned, quiesced, finished: %v, want %v", partition, got, want)
		}
	}

	if err := applyRecord(log, "cut", "\x01d"+`{"id":8,"generation":4,"hold":true,"outcome":"resume"}`); err != nil {
		t.Fatal(err)
	}
	if StoppedAt(log) != 0 || Holds(log, &group.Assignment{Stale: true, Generation: 4}) {
		t.Error("a barrier that has resumed stops the application")
	}
}

func applyRecord(log *progress.Log, key, value string) error {
	return log.Apply(slices.Values([]*kgo.Record{{Key: []byte(key), Value: []byte(value)}}))
}

func TestARestartedInstanceWaitsOutABarrierThatStops(t *testing.T) {
	log := progress.NewLog("progress")
	for _, test := range []struct {
		barrier string
		stale   bool
		want    bool
	}{
		{`{"generation":4,"hold":true}`, true, true},
		{`{"generation":4,"hold":true,"outcome":"stop"}`, true, true},
		{`{"generation":4,"hold":true}`, false, false},
		{`{"generation":3,"hold":true}`, true, false},
		{`{"generation":4,"hold":true,"outcome":"resume"}`, true, false},
		{`{"generation":4}`, true, false},
	} {
		if err := applyRecord(log, Key, "\x01d"+test.barrier); err != nil {
			t.Fatal(err)
		}
		if got := Holds(log, &group.Assignment{Generation: 4, Stale: test.stale}); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
