package apitest_test

import (
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
)

func TestHoldingALateRecordTakesNoWatermarkBackAtARestart(t *testing.T) {
	type text = millrace.Stream[string, string]
	join := func(mode millrace.JoinOption) func(text) {
		return func(s text) {
			rows := millrace.ReadTable(s.Topology(), ordered("rows"), millrace.VersionedStore[string, string]{Name: "rows", History: ms(500)})
			millrace.JoinTable(s, rows, func(_, v, _ string) string { return v }, mode).Write(out)
		}
	}
	for name, c := range map[string]struct {
		operator string
		build    func(text)
	}{
		"waiting": {"JoinTable", join(millrace.Waiting())},
		"grace":   {"JoinTable", join(millrace.Grace(ms(500)))},
		"suppress": {"Suppress", func(s text) {
			millrace.Suppress(millrace.ToTable(s, millrace.Store[string, string]{Name: "rows"}), millrace.Suppression{For: ms(500)}).Write(out)
		}},
		"batches": {"ReduceWindows", func(s text) {
			millrace.ReduceWindows(s, millrace.Batches{Size: 5}, millrace.WindowStore[string, string]{Name: "rows"},
				func(_, total, _ string) string { return total }, millrace.StampEarliest())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			topology := millrace.NewTopology()
			c.build(millrace.Read(topology, ordered("in")))
			everywhere(t, topology, func(t *testing.T, d *driver) {
				d.send("in", "k=a@100 k=late@20")
				d.restart()
				var got millrace.Instant
				for _, stage := range d.Status().Stages {
					for _, op := range stage.Operators {
						if strings.HasPrefix(op.Name, c.operator) {
							got = op.Output
						}
					}
				}
				if !got.Time.Equal(at(100)) {
					t.Errorf("the output watermark is %v, want %v", got, at(100))
				}
			})
		})
	}
}
