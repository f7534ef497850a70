package main

import (
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/internal/kafkatest"
)

// Order o3 waits in the savepoint, and o4 is priced on Kafka at a rate that only the files had.
func TestStateMovesFromFilesToKafka(t *testing.T) {
	cluster := kafkatest.NewFake(t) // The topics' names are fixed, so it cannot share a real one.
	var out strings.Builder
	if err := run(t.Context(), &out, strings.Join(cluster.Brokers, ",")); err != nil {
		t.Fatal(err)
	}
	want := `files: o1 costs 950 euro cents
files: o2 costs 900 euro cents
kafka: o3 costs 550 euro cents
kafka: o4 costs 1800 euro cents
kafka: o5 costs 1700 euro cents
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
