package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
)

func TestJSONRowsAreTakenOverOnlyIfTheyFit(t *testing.T) {
	type tally struct{ Sum int64 }
	for row, refusal := range map[string]string{`{"total":7}`: `field "Sum" is missing among ["total"]`, `{"sum":7}`: ""} {
		t.Run(row, func(t *testing.T) {
			r := newRig(t)
			in, out, log, cfg := r.topic("in", 1), r.topic("out", 1), r.topic("app-sums-changelog", 1, "cleanup.policy=compact"), r.config()
			r.send(in, event{"a", 7, 0}, event{"a", 1, 1})
			r.Produce(&kgo.Record{Topic: log.Name, Key: []byte("a"), Value: []byte(row)})
			r.setOffset(cfg.Application, in.Name, 1, streamsMetadata)

			topology := millrace.NewTopology()
			sums := millrace.Aggregate(millrace.Read(topology, in), millrace.Store[string, tally]{Name: "sums", Codec: codec.JSON[tally]()},
				func(_ string, v tally, n int64) tally { return tally{v.Sum + n} })
			millrace.Map(sums.Updates(), func(_ string, v tally) int64 { return v.Sum }).Write(out)
			if refusal == "" {
				r.start(topology, cfg)
				r.awaitLines(out, "a=8")
				return
			}
			for range 2 {
				r.start(topology, cfg).fails(log.Name, refusal)
			}
		})
	}
}
