package savepoint

import (
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// These records are of progress format 1. Every later release must read them, so
// they never change.
func TestSnapshotRecordsOfVersion1(t *testing.T) {
	log := progress.NewLog("app-progress")
	for key, value := range map[string]string{
		"part/counts-2": "\x01d" + `{"cut":1766677500000000007,` +
			`"stores":{"counts":[{"name":"blob-42c23b6b10aa67222e5ae23597d6791a","size":31,"crc32c":4000000000,"file":"log"}]},` +
			`"scalars":{"sums/watermark":-5},` +
			`"inputs":[{"topic":"orders","partition":"2","position":"12","skip":0,"done":false,"watermark":[250,1,300,16]}]}`,
		"part/counts-3": "\x01d" + `{"cut":1766677500000000007,"failure":"the disk is full"}`,
	} {
		if err := log.Apply(slices.Values([]*kgo.Record{{Key: []byte(key), Value: []byte(value)}})); err != nil {
			t.Fatalf("%s: %v", key, err)
		}
	}

	const id = 1766677500000000007
	for partition, want := range map[int]*Snapshot{
		2: {
			Barrier: id,
			Stores:  map[string][]checkpoint.Blob{"counts": {{Name: "blob-42c23b6b10aa67222e5ae23597d6791a", Size: 31, CRC: 4000000000, File: "log"}}},
			Scalars: map[string]int64{"sums/watermark": -5},
			Inputs:  []checkpoint.Input{{Topic: "orders", Partition: "2", Position: "12", Watermark: []int64{250, 1, 300, 16}}},
		},
		3: {Barrier: id, Failure: "the disk is full"},
	} {
		key := SnapshotKey(plan.TaskID{Subtopology: &plan.Subtopology{Name: "counts"}, Partition: partition})
		if got, err := progress.Document[Snapshot](log, key); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %+v, %v; want %+v", key, got, err, want)
		}
	}
}
