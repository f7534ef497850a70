package kafka

import (
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// These records are of progress format 1. Every later release must read them, so
// they never change.
func TestSavepointRecordsOfVersion1(t *testing.T) {
	s := &session{run: &run{progressLog: progress.NewLog("app-progress")}, Partitioned: &plan.Partitioned{Physical: new(plan.Physical)}}
	for key, value := range map[string]string{
		"cut": "\x01d" + `{"id":1766677500000000007,"generation":4,"location":"/data/savepoint","hold":true,"outcome":"stop"}`,
		"part/counts-2": "\x01d" + `{"cut":1766677500000000007,` +
			`"stores":{"counts":[{"name":"blob-42c23b6b10aa67222e5ae23597d6791a","size":31,"crc32c":4000000000,"file":"log"}]},` +
			`"scalars":{"sums/watermark":-5},` +
			`"inputs":[{"topic":"orders","partition":"2","position":"12","skip":0,"done":false,"watermark":[250,1,300,16]}]}`,
		"part/counts-3": "\x01d" + `{"cut":1766677500000000007,"failure":"the disk is full"}`,
		"task/counts-2": "\x01n" + "cut/1/2\x00\x02\x0e\x04" + "cut/1/3\x00\x02\x0e\x02" + "done/1/2\x00\x01\x02" + "done/1/3\x00\x00",
	} {
		if err := applyRecord(s, key, value); err != nil {
			t.Fatalf("%s: %v", key, err)
		}
	}

	const id = 1766677500000000007
	want := barrier{ID: id, Generation: 4, Location: "/data/savepoint", Hold: true, Outcome: outcomeStop}
	if got, err := progress.Document[barrier](s.progressLog, barrierKey); err != nil || *got != want || s.stoppedAt() != id {
		t.Errorf("the barrier is %+v, %v; want %+v", got, err, want)
	}
	for partition, want := range map[int]*taskSnapshot{
		2: {
			Barrier: id,
			Stores:  map[string][]checkpoint.Blob{"counts": {{Name: "blob-42c23b6b10aa67222e5ae23597d6791a", Size: 31, CRC: 4000000000, File: "log"}}},
			Scalars: map[string]int64{"sums/watermark": -5},
			Inputs:  []checkpoint.Input{{Topic: "orders", Partition: "2", Position: "12", Watermark: []int64{250, 1, 300, 16}}},
		},
		3: {Barrier: id, Failure: "the disk is full"},
	} {
		key := snapshotKey(plan.TaskID{Subtopology: &plan.Subtopology{Name: "counts"}, Partition: partition})
		if got, err := progress.Document[taskSnapshot](s.progressLog, key); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %+v, %v; want %+v", key, got, err, want)
		}
	}

	// At barrier 7, both are aligned, and the first has quiesced and finished.
	stage := &graph.Stage{ID: 1}
	for partition, want := range map[int][3]bool{2: {true, true, true}, 3: {true, false, false}} {
		got := [3]bool{s.hasReached(7, aligned)(stage, partition), s.hasReached(7, quiesced)(stage, partition), s.isDone(stage, partition)}
		if got != want {
			t.Errorf("partition %d is aligned, quiesced, finished: %v, want %v", partition, got, want)
		}
	}

	if err := applyRecord(s, "cut", "\x01d"+`{"id":8,"generation":4,"hold":true,"outcome":"resume"}`); err != nil {
		t.Fatal(err)
	}
	if s.stoppedAt() != 0 || s.holds(&group.Assignment{Stale: true, Generation: 4}) {
		t.Error("a barrier that has resumed stops the application")
	}
}

func applyRecord(s *session, key, value string) error {
	return s.progressLog.Apply(slices.Values([]*kgo.Record{{Key: []byte(key), Value: []byte(value)}}))
}

func TestARestartedInstanceWaitsOutABarrierThatStops(t *testing.T) {
	s := &session{run: &run{progressLog: progress.NewLog("progress")}}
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
		if err := applyRecord(s, barrierKey, "\x01d"+test.barrier); err != nil {
			t.Fatal(err)
		}
		if got := s.holds(&group.Assignment{Generation: 4, Stale: test.stale}); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
