package local

import (
	"slices"
	"time"

	"github.com/millrace-streams/millrace/local/internal/barrier"
)

// StorageStats describe a run's state as of its last checkpoint. Counts start
// from zero with each run.
type StorageStats struct {
	Checkpoint CheckpointStats

	// UploadedBytes is the sum over all the run's checkpoints.
	UploadedBytes int64

	// Stores are in the order of their names. A store's inner parts, such as
	// its timers, are listed as NAME/PART.
	Stores []StoreStats

	// LSM is zero on the memory backend.
	LSM LSMStats
}

// CheckpointStats describe one checkpoint.
type CheckpointStats struct {
	ID   int64
	Time time.Time

	// Bytes is what a restore reads. UploadedBytes is the part of it that the
	// checkpoint before did not have.
	Bytes, UploadedBytes int64

	// Duration is from its start until it was durable.
	Duration time.Duration

	// Pause is the longest that a task spent on it instead of on records:
	// flushing the record cache, preparing output and encoding changed rows.
	Pause time.Duration
}

// StoreStats describe one store, over all its partitions.
type StoreStats struct {
	Name string

	// Rows and Bytes are what is in memory, decoded. Bytes is an estimate,
	// in which rows with pointers count twice, to allow for garbage.
	Rows, Bytes int64

	// Hits counts the lookups that found their key in memory, and Misses the
	// reads that went to the lsm backend. Writes counts the rows written to or
	// deleted from the backend, where many updates of a key make one.
	Hits, Misses, Writes int64
}

// LSMStats describe all of the lsm backend's databases together.
type LSMStats struct {
	// CacheMisses counts the blocks that lookups and scans read from files, and
	// CacheHits those that were at hand from the last read of their file.
	CacheHits, CacheMisses int64

	// BytesRead is what was read from files, by lookups and by compactions.
	// BytesWritten is the files made by flushes, and BytesCompacted those made
	// by compactions.
	BytesRead, BytesWritten, BytesCompacted int64

	// Stalls counts the times that writes waited for a flush or a compaction,
	// and Stalled is how long they took in all.
	Stalls  int64
	Stalled time.Duration

	// DiskBytes is the size of the live files. MemoryBytes is that of the
	// memtables, and of the indexes and filters in memory.
	DiskBytes, MemoryBytes int64
}

func (a *instance) StorageStats() StorageStats {
	a.mu.Lock()
	defer a.mu.Unlock()
	stats := a.storageStats
	stats.Stores = slices.Clone(stats.Stores)
	return stats
}

// recentCheckpoints is how many a status lists.
const recentCheckpoints = 40

// measure records the statistics of a checkpoint.
func (r *run) measure(c barrier.Checkpoint) {
	stores, lsm := r.tasks.Job.Usage(c.Snapshots)
	stats := StorageStats{Checkpoint: CheckpointStats(c.Stats), LSM: LSMStats(lsm)}
	for _, s := range stores {
		stats.Stores = append(stats.Stores, StoreStats(s))
	}
	r.update(func() {
		stats.UploadedBytes = r.storageStats.UploadedBytes + c.Stats.UploadedBytes
		r.storageStats = stats
		recent := r.serving.recent
		r.serving.recent = append(slices.Clip(recent[max(len(recent)+1-recentCheckpoints, 0):]), c.Stats)
		r.serving.usage = r.serving.usage[:0]
		for _, s := range c.Snapshots {
			r.serving.usage = append(r.serving.usage, s.Usage)
		}
	})
}
