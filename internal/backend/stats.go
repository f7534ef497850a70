package backend

import (
	"sync/atomic"
	"time"
)

// Stats describe an LSM's databases together. local.LSMStats documents them.
type Stats struct {
	CacheHits, CacheMisses                  int64
	BytesRead, BytesWritten, BytesCompacted int64
	Stalls                                  int64
	Stalled                                 time.Duration
	DiskBytes, MemoryBytes                  int64
}

// counters are what Pebble's metrics leave out.
type counters struct {
	read, stalls, stalled atomic.Int64
}

// stall counts a wait that has just ended.
func (c *counters) stall(since time.Time) {
	c.stalls.Add(1)
	c.stalled.Add(int64(time.Since(since)))
}

// Stats leaves out the instances that are being opened or closed.
func (l *LSM) Stats() Stats {
	// Each database would report the whole of the shared cache as its own.
	cache := l.cache.Metrics()
	s := Stats{
		CacheHits: cache.Hits, CacheMisses: cache.Misses, MemoryBytes: cache.Size,
		BytesRead: l.counters.read.Load(), Stalls: l.counters.stalls.Load(), Stalled: time.Duration(l.counters.stalled.Load()),
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for d := range l.live {
		if !d.measurable {
			continue
		}
		m := d.db.Metrics()
		s.MemoryBytes += int64(m.MemTable.Size + m.MemTable.ZombieSize)
		for _, level := range m.Levels {
			s.BytesWritten += int64(level.TableBytesFlushed)
			s.BytesCompacted += int64(level.TableBytesCompacted)
			s.DiskBytes += level.TablesSize
		}
	}
	return s
}

func (d *database) setMeasurable(open bool) {
	d.lsm.mu.Lock()
	defer d.lsm.mu.Unlock()
	d.measurable = open
}
