package local_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

func TestWallClockWakesAnIdleProcessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, topology := time.Now(), millrace.NewTopology()
		p := millrace.NewProcessor[int64](topology)
		log, timers := millrace.NewOutput[int64, string](p), millrace.UseTimers(p, "timers", millrace.WallClock)
		timers.OnFire(func(c millrace.Context, k int64, _ time.Time) error {
			log.Emit(c, k, fmt.Sprint("timer ", c.Now().Sub(start)))
			return nil
		})
		millrace.Punctuate(p, millrace.WallClock, 25*time.Second, func(c millrace.Context, now time.Time) error {
			log.Emit(c, 0, fmt.Sprint("tick ", now.Sub(start)))
			return nil
		})
		millrace.OnRecord(p, millrace.Read(topology, in), func(c millrace.Context, _ int64, e event) error {
			timers.Set(c, start.Add(time.Duration(e.N)*time.Second))
			return nil
		})
		log.Stream().Write(out)

		from, to, cfg := sourceOf(1, event{N: 10}, event{N: 70}, event{N: 130}), newSink[string](), config(t)
		from.live, from.pace, cfg.CheckpointEvery, cfg.Partitions = true, time.Second, time.Hour, 1
		stopAfter(t, time.Minute, topology, cfg, local.From(in, from), local.To(out, to))
		time.Sleep(time.Minute)
		stopAfter(t, 20*time.Second, topology, cfg, local.From(in, from), local.To(out, to))
		expectRows(t, to, []string{"timer 10s", "tick 25s", "tick 50s", "timer 2m0s", "timer 2m10s"})
	})
}
