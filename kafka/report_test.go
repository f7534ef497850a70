package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafkatest"
)

func TestEveryCopyOfAGlobalTableIsReportedOnceAllIsQuiet(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, rates := r.topic("in", 2), r.topic("rates", 1)
	r.send(rates, event{"a", 10, 0}, event{"b", 20, 0})
	topology := millrace.NewTopology()
	millrace.JoinGlobal(millrace.Read(topology, in), millrace.ReadGlobalTable(topology, rates, store{Name: "rates"}),
		func(key string, _ int64) string { return key }, add).Write(r.topic("out", 1))
	app := r.start(topology, r.config())
	r.Await("the positions and sizes of both copies", func() bool {
		var offsets, rows []int64
		for _, task := range job.HostOf(app.App).Report().Tasks {
			for _, in := range task.Inputs {
				if in.Topic == rates.Name {
					offsets = append(offsets, in.Offset)
				}
			}
			for _, s := range task.Stores {
				if strings.HasPrefix(s.Name, "rates") {
					rows = append(rows, s.Rows)
				}
			}
		}
		return fmt.Sprint(offsets, rows) == "[2 2] [2 2]"
	})
}
