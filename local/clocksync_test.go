package local_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// A handover is a live job of two tasks that goes on from a savepoint with three.
type handover struct {
	topic    millrace.Topic[int64, event]
	topology *millrace.Topology
	cfg      local.Config
	from     wire
	to       *sink[string]
	sent     int

	app  *local.App
	stop func() error
}

func newHandover(t *testing.T, partitions int) *handover {
	h := &handover{topic: in, cfg: config(t), from: newWire(partitions), to: newSink[string]()}
	h.cfg.Partitions, h.cfg.Workers, h.cfg.CheckpointEvery = 2, 1, time.Hour
	return h
}

func (h *handover) start(t *testing.T) {
	h.app, h.stop = launch(t, h.topology, h.cfg, local.From(h.topic, h.from), local.To(out, h.to))
}

func (h *handover) send(partition string, events ...event) {
	for _, e := range events {
		h.from[partition] <- e
		h.sent++
	}
	time.Sleep(20 * time.Millisecond)
}

// blockFirstWrite holds up the first task that has output.
func (h *handover) blockFirstWrite(d time.Duration) {
	h.to.hook = nth("Write", 1, func(context.Context) error { time.Sleep(d); return nil })
}

// finish hands over, closes the windows, and expects each event in one row.
func (h *handover) finish(t *testing.T) {
	t.Helper()
	h.cfg.StateDir, h.cfg.FromSavepoint, h.cfg.Partitions = t.TempDir(), t.TempDir(), 3
	if err := h.app.StopWithSavepoint(t.Context(), h.cfg.FromSavepoint); err != nil {
		t.Fatal(err)
	}
	stopCleanly(t, h.stop)
	finish(t, h.topology, h.cfg, local.From(h.topic, sourceOf[event](len(h.from))), local.To(out, h.to))
	counted := 0
	for _, row := range h.to.rows() {
		_, count, _ := strings.Cut(row, "=")
		n, _ := strconv.Atoi(count)
		counted += max(n, 1) // a late event has no count
	}
	if counted != h.sent {
		t.Fatalf("%d events were sent, and the rows are %q", h.sent, h.to.texts())
	}
}

func TestSavepointOfTasksThatDisagreeOnTheTime(t *testing.T) {
	t.Parallel()
	// Partition 1 fills its queue to a blocked task and goes idle. So only the other
	// task hears that it has woken before partition 0 moves on.
	inBubble(t, "an idle partition wakes", func(t *testing.T) {
		h := newHandover(t, 2)
		h.topic.IdleAfter = time.Second
		h.topology = perSecond(h.topic)
		h.blockFirstWrite(1500 * time.Millisecond)
		h.start(t)
		h.send("0", event{Key: 0, At: 5000}, event{Key: 1, At: 5000}, event{Key: 2, At: 5000}, event{Key: 3, At: 5000})
		h.send("1", event{At: 5000}, event{Key: keyOfSecondTask, At: 1})
		for at := range int64(3) {
			h.send("1", event{At: 5001 + at})
		}
		time.Sleep(1100 * time.Millisecond)
		h.send("1", event{At: 5100})
		h.send("0", event{Key: 1, At: 9000})
		time.Sleep(400 * time.Millisecond)
		h.finish(t)
	})
	inBubble(t, "windows of the wall clock", func(t *testing.T) {
		h := newHandover(t, 1)
		h.topology = millrace.NewTopology()
		writeCounts(millrace.Read(h.topology, in), millrace.ProcessingTime{Of: millrace.Tumbling{Size: time.Second}})
		h.blockFirstWrite(2 * time.Second)
		h.start(t)
		for range 2 {
			h.send("0", event{Key: 0}, event{Key: 1}, event{Key: 2}, event{Key: 3})
			time.Sleep(1200 * time.Millisecond)
		}
		h.finish(t)
	})
	inBubble(t, "batches behind an operator that holds the watermark", func(t *testing.T) {
		h := newHandover(t, 1)
		h.topology = millrace.NewTopology()
		_, late := millrace.CountWindows(millrace.Read(h.topology, in), millrace.Sessions{Gap: time.Second}, millrace.WindowStore[int64, int64]{Name: "sessions"})
		writeCounts(late, millrace.Batches{Size: 2})
		h.start(t)
		h.from["0"] <- event{Key: keyOfSecondTask, At: 5000}
		h.from["0"] <- event{Key: keyOfFirstTask, At: 5500}
		h.send("0", event{At: 1}, event{At: 2}, event{At: 3})
		h.finish(t)
	})
}

const keyOfFirstTask, keyOfSecondTask = 1, 0

// writeCounts writes each key's count in each window as "key@start=count", and
// late events as "late@time".
func writeCounts(events millrace.Stream[int64, event], windows millrace.Windows) {
	counts, late := millrace.CountWindows(events, windows, millrace.WindowStore[int64, int64]{Name: "counts"})
	text := millrace.Map(counts.Updates(), func(w millrace.Windowed[int64], n int64) string {
		return fmt.Sprint(w.Key, "@", w.Start.UnixMilli(), "=", n)
	})
	millrace.Rekey(text, func(w millrace.Windowed[int64], _ string) int64 { return w.Key }).Write(out)
	millrace.Map(late, func(_ int64, e event) string { return fmt.Sprint("late@", e.At) }).Write(out)
}
