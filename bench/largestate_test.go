package bench

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

var stateMiB = flag.Int64("state-mib", 5<<10, "the size of BenchmarkLargeState's state")

const (
	valueBytes  = 1 << 10
	largeBudget = 512 << 20
	maxResident = 1 << 30
)

// content returns a version of a key's value, which does not compress.
func content(dst []byte, key, version int64) []byte {
	var random rand.PCG
	random.Seed(uint64(key), uint64(version))
	for len(dst) < valueBytes {
		dst = binary.LittleEndian.AppendUint64(dst, random.Uint64())
	}
	return dst
}

// BenchmarkLargeState builds lsm state ten times the size of its budget: 1 KiB
// for each key, added in ascending order, and then 1% of the keys rewritten at
// random. A second run restores it from the checkpoint location alone and
// compares every value. Resident memory is the peak of the whole process, so run
// this benchmark by itself. It needs free disk of about three times the state.
func BenchmarkLargeState(b *testing.B) {
	keys := *stateMiB << 20 / valueBytes
	writes := keys + keys/100
	versions := make([]uint8, keys)
	for n := range writes {
		versions[generate(n, keys).Key]++
	}

	var handled, wrong atomic.Int64
	events := millrace.Topic[int64, event]{Name: "events", Key: func(e event) int64 { return e.Key }}
	build := func(update func(key int64, value []byte, e event) []byte) *millrace.Topology {
		topology := millrace.NewTopology()
		millrace.Aggregate(millrace.Read(topology, events), millrace.Store[int64, []byte]{Name: "values"}, update)
		return topology
	}
	location := b.TempDir()
	run := func(topology *millrace.Topology, rows int64, row func(int64) event) (*local.App, time.Duration) {
		dir, start := b.TempDir(), time.Now()
		cfg := local.Config{
			StateDir: filepath.Join(dir, "state"), Checkpoints: location, Backend: millrace.LSM, MemoryBytes: largeBudget, CheckpointEvery: 10 * time.Second,
		}
		source := &script[event]{row: row, upTo: func() int64 { return rows }}
		app := runUntil(b, topology, cfg, local.From(events, source), func(*local.App) bool { return handled.Load() >= rows })
		if err := os.RemoveAll(cfg.StateDir); err != nil {
			b.Fatal(err)
		}
		return app, time.Since(start)
	}

	written := make([]uint8, keys)
	app, building := run(build(func(key int64, _ []byte, _ event) []byte {
		written[key]++
		handled.Add(1)
		return content(make([]byte, 0, valueBytes), key, int64(written[key]))
	}), writes, func(n int64) event { return generate(n, keys) })
	saved := app.StorageStats().Checkpoint.Bytes

	_, checking := run(build(func(key int64, value []byte, _ event) []byte {
		var want [valueBytes]byte
		if !bytes.Equal(value, content(want[:0], key, int64(versions[key]))) {
			wrong.Add(1)
		}
		handled.Add(1)
		return nil
	}), writes+keys, func(n int64) event { return event{Key: n - writes} })

	resident := peakResident(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(saved)/(1<<20), "checkpoint-MiB")
	b.ReportMetric(float64(resident)/(1<<20), "resident-MiB")
	b.ReportMetric(building.Seconds(), "build-s")
	b.ReportMetric(checking.Seconds(), "restore+check-s")
	if wrong.Load() > 0 || handled.Load() != writes+keys {
		b.Errorf("%d of %d values are wrong, after %d events instead of %d", wrong.Load(), keys, handled.Load(), writes+keys)
	}
	if saved < keys*valueBytes || resident >= maxResident {
		b.Errorf("the checkpoint has %d MiB, and resident memory reached %d MiB", saved>>20, resident>>20)
	}
}

func peakResident(b *testing.B) int64 {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		b.Skipf("resident memory is measured only on Linux: %v", err)
	}
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	if _, err := fmt.Sscan(line, &kib); err != nil {
		b.Fatal(err)
	}
	return kib << 10
}
