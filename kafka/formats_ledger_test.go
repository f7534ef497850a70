package kafka

import (
	"reflect"
	"testing"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
)

// These records are of progress format 1. Every later release must read them, so
// they never change.
func TestSavepointRecordsOfVersion1(t *testing.T) {
	s := &session{run: &run{ledger: newLedger("app-progress")}, layout: &layout{blueprint: new(blueprint)}}
	for key, value := range map[string]string{
		"cut": "\x01d" + `{"id":1766677500000000007,"generation":4,"location":"/data/savepoint","hold":true,"outcome":"stop"}`,
		"part/counts-2": "\x01d" + `{"cut":1766677500000000007,` +
			`"stores":{"counts":[{"name":"blob-42c23b6b10aa67222e5ae23597d6791a","size":31,"crc32c":4000000000,"file":"log"}]},` +
			`"scalars":{"sums/watermark":-5},` +
			`"inputs":[{"topic":"orders","partition":"2","position":"12","skip":0,"done":false,"watermark":[250,1,300,16]}]}`,
		"part/counts-3": "\x01d" + `{"cut":1766677500000000007,"failure":"the disk is full"}`,
		"task/counts-2": "\x01n" + "cut/1/2\x00\x02\x0e\x04" + "cut/1/3\x00\x02\x0e\x02" + "done/1/2\x00\x01\x02" + "done/1/3\x00\x00",
	} {
		if err := s.ledger.read([]byte(key), []byte(value)); err != nil {
			t.Fatalf("%s: %v", key, err)
		}
	}

	const id = 1766677500000000007
	want := cut{ID: id, Generation: 4, Location: "/data/savepoint", Hold: true, Outcome: outcomeStop}
	if got, err := document[cut](s.ledger, cutKey); err != nil || *got != want || s.stoppedAt() != id {
		t.Errorf("the cut is %+v, %v; want %+v", got, err, want)
	}
	for partition, want := range map[int]*savedPart{
		2: {
			Cut:     id,
			Stores:  map[string][]checkpoint.Blob{"counts": {{Name: "blob-42c23b6b10aa67222e5ae23597d6791a", Size: 31, CRC: 4000000000, File: "log"}}},
			Scalars: map[string]int64{"sums/watermark": -5},
			Inputs:  []checkpoint.Input{{Topic: "orders", Partition: "2", Position: "12", Watermark: []int64{250, 1, 300, 16}}},
		},
		3: {Cut: id, Failure: "the disk is full"},
	} {
		key := partKey(slot{unit: &unit{name: "counts"}, partition: partition})
		if got, err := document[savedPart](s.ledger, key); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %+v, %v; want %+v", key, got, err, want)
		}
	}

	// Of the cut 7, both have arrived, and the first has frozen and finished.
	stage := &graph.Stage{ID: 1}
	for partition, want := range map[int][3]bool{2: {true, true, true}, 3: {true, false, false}} {
		got := [3]bool{s.hasReached(7, arrived)(stage, partition), s.hasReached(7, frozen)(stage, partition), s.isDone(stage, partition)}
		if got != want {
			t.Errorf("partition %d has arrived, frozen, finished: %v, want %v", partition, got, want)
		}
	}

	if err := s.ledger.read([]byte("cut"), []byte("\x01d"+`{"id":8,"generation":4,"hold":true,"outcome":"resume"}`)); err != nil {
		t.Fatal(err)
	}
	if s.stoppedAt() != 0 || s.holds(&assignment{inherited: true, generation: 4}) {
		t.Error("a cut that has resumed stops the application")
	}
}
