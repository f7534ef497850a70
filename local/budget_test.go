package local_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/local"
)

// A spillCounter counts the values that leave the working set.
type spillCounter struct {
	codec.Codec[int64]
	spilled *atomic.Int64
}

func (c spillCounter) Append(dst []byte, v int64) ([]byte, error) {
	c.spilled.Add(1)
	return c.Codec.Append(dst, v)
}

func TestWhatFiresAtOnceStaysWithinTheBudget(t *testing.T) {
	t.Parallel()
	const keys = 6000
	for _, windows := range []millrace.Windows{
		millrace.Tumbling{Size: time.Hour}, millrace.Hopping{Size: time.Hour, Advance: time.Hour - time.Minute, Offset: -10 * time.Minute},
		millrace.Sessions{Gap: time.Hour}, millrace.Batches{Size: 2},
	} {
		t.Run(fmt.Sprintf("%T", windows), func(t *testing.T) {
			var spilled atomic.Int64
			var fired, most int64
			plain, _ := codec.State[int64]()
			topology := millrace.NewTopology()
			counts, _ := millrace.CountWindows(millrace.Read(topology, in), windows, millrace.WindowStore[int64, int64]{Name: "counts"})
			kept := millrace.ToTable(counts.Updates(), millrace.Store[millrace.Windowed[int64], int64]{Name: "kept", Codec: spillCounter{plain, &spilled}})
			kept.Updates().Peek(func(millrace.Windowed[int64], int64) {
				fired++
				most = max(most, fired-spilled.Load())
			})
			cfg := config(t)
			cfg.Partitions, cfg.Backend, cfg.MemoryBytes, cfg.CheckpointEvery = 1, millrace.LSM, 128<<10, time.Hour
			finish(t, topology, cfg, local.From(in, sourceOf(1, events(keys, keys)...)))
			if fired != keys || most > keys/2 {
				t.Errorf("%d results were fired, and %d of them were in memory at once", fired, most)
			}
		})
	}
}
