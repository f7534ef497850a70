package main

import (
	"context"
	"slices"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// A workload is a job, and a way to measure it.
type workload struct {
	name, title string
	target      float64
	measure     func(*session, context.Context, workload) ([]row, error)
	job         trial.Job
}

const (
	million = 1_000_000
	mib     = 1 << 20

	// budget is Millrace's default for lsm.
	budget = 256 * mib
)

var (
	againstFlink   = (*session).againstFlink
	againstStreams = (*session).againstStreams

	smallSum = trial.Job{Workload: "sum", Records: 40 * million, Keys: 10_000}
	tumbling = trial.Job{Workload: "tumbling", Records: 15 * million, Keys: 100_000}
)

// The sizes keep each peer busy for about five seconds, or more where it takes
// that to build the state.
var workloads = slices.Concat([]workload{
	{"sum-10k-memory", "Running sum, 10k keys, memory", 4, againstFlink, smallSum},
	{"sum-5m-memory", "Running sum, 5M keys, memory", 8, againstFlink, trial.Job{Workload: "sum", Records: 20 * million, Keys: 5 * million}},
	{"sum-10k-lsm", "Running sum, 10k keys, lsm", 30, againstFlink, onDisk(smallSum, 4*million)},
	// Four million keys of 64 bytes, and their sums, are 275 MiB.
	{"sum-large-lsm", "Running sum, state four times the budget, lsm", 1.5, (*session).beyondMemory,
		trial.Job{Workload: "wide-sum", Records: 8 * million, Keys: 4 * million, Disk: true, MemoryBytes: 64 * mib}},
	{"tumbling-memory", "Tumbling count, 100k keys, memory", 4, againstFlink, tumbling},
	{"tumbling-lsm", "Tumbling count, 100k keys, lsm", 10, againstFlink, onDisk(tumbling, 3*million)},
}, nexmark, []workload{
	{"first-result", "Start to first result", 30, (*session).firstResult, trial.Job{Workload: "sum", Records: 1000, Keys: 10}},
	{"growth-cores", "Records/s with GOMAXPROCS=2, against 1", 1.5, (*session).cores, smallSum},
	{"growth-records", "Records/s over ten times the records", tolerated, (*session).tenfold, tumbling},
	{"growth-hot-key", "Records/s with half of them on one key", 0.5, (*session).hotKey, tumbling},
	{"kafka-count", "Count on Kafka", 3, againstStreams, trial.Job{Workload: "count", Records: 2 * million, Keys: 100_000}},
	{"kafka-windowed-count", "Windowed count on Kafka", 3, againstStreams, trial.Job{Workload: "windowed-count", Records: 2 * million, Keys: 100_000}},
	{"kafka-versioned-join", "Versioned join on Kafka", 3, againstStreams,
		trial.Job{Workload: "versioned-join", Records: 2 * million, Keys: 10_000, Disk: true, MemoryBytes: 64 * mib}},
	{"kafka-latency", "Latency on Kafka, 99th percentile", 1, (*session).latency, trial.Job{Workload: "count", Records: 2 * million, Keys: 100_000}},
})

// q3 and q8 read no bids, and so only one event in twelve.
var nexmark = []workload{
	query("q0", "pass through", 100), query("q1", "currency", 100), query("q2", "selection", 100),
	query("q3", "local sellers", 100), query("q4", "mean price", 20), query("q5", "hot items", 20),
	query("q7", "highest bid", 20), query("q8", "new users", 100), query("q11", "sessions", 10),
}

const nexmarkMeanTarget = 4

func query(name, title string, millions int64) workload {
	return workload{"nexmark-" + name, "Nexmark " + name + ", " + title, 1.5, (*session).againstFasterFlink,
		trial.Job{Workload: name, Records: millions * million}}
}

func onDisk(job trial.Job, records int64) trial.Job {
	job.Disk, job.MemoryBytes, job.Records = true, budget, records
	return job
}

func scaled(job trial.Job, by float64) trial.Job {
	job.Records = int64(float64(job.Records) * by)
	return job
}
