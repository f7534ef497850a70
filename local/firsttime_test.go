package local_test

import (
	"errors"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// With the time of reading, it would make the rest of its partition late.
func TestAFirstRecordWithNoTimeGetsTheNextOnes(t *testing.T) {
	t.Parallel()
	type record = millrace.Record[int64, event]
	untimed := local.Row[record]{Value: record{Value: millrace.Some(event{})}}
	timed := local.Row[record]{Value: record{Value: millrace.Some(event{}), Time: time.UnixMilli(7)}}
	for name, c := range map[string]struct {
		partitions int
		rows       []local.Row[record]
	}{
		"in each of many partitions": {300, []local.Row[record]{untimed, timed}},
		"after a bad row":            {1, []local.Row[record]{{Err: errors.New("bad")}, untimed, timed}},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := sourceOf[record](c.partitions), newSink[record]()
			for p := range from.rows {
				from.rows[p] = c.rows
			}
			topic, copied := millrace.Topic[int64, event]{Name: "in", Watermark: millrace.InOrder()}, eventTopic("copied")
			topology := millrace.NewTopology()
			topology.SkipFailures()
			millrace.Read(topology, topic).Write(copied)
			finish(t, topology, config(t), local.FromRecords(topic, from), local.ToRecords(copied, to))
			right := 0
			for _, r := range to.rows() {
				if r.Time.UnixMilli() == 7 {
					right++
				}
			}
			if right != 2*c.partitions {
				t.Errorf("%d records have their partition's time, want %d", right, 2*c.partitions)
			}
		})
	}
}
