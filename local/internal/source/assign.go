package source

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// A topic with few partitions has a task, a goroutine and an open Reader for each.
// One with more is pooled: its partitions share a few of each.
const (
	fewFiles      = 16
	fewPartitions = 128 // of a source that may have to wait for its rows

	maxPooledTasks = 32 // for each topic

	// The pools of a run share these evenly.
	pooledReaders = 64
	pooledBytes   = 32 << 20
)

// TaskCounts returns how many tasks read each topic, unless its stage is ordered.
func TaskCounts(sources map[string]*Source, inputs map[string][]task.Origin, keyPartitions int) map[string]int {
	tasks := map[string]int{}
	for topic, origins := range inputs {
		if tasks[topic] = len(origins); sources[topic] != nil && sources[topic].Pooled(len(origins)) {
			tasks[topic] = min(len(origins), keyPartitions, maxPooledTasks)
		}
	}
	return tasks
}

// Assign returns a Task for each of a job's, by index. It opens no Reader yet.
func Assign(j *job.Job, settings *job.Settings, sources map[string]*Source, inputs map[string][]task.Origin) (tasks []*Task) {
	var pools []*pool
	for _, jobTask := range j.Tasks() {
		t := &Task{task: jobTask, job: j, settings: settings}
		tasks = append(tasks, t)
		for reads := jobTask.Reads; len(reads) > 0; {
			topic := reads[0].Topic
			n := slices.IndexFunc(reads, func(o task.Origin) bool { return o.Topic != topic })
			if n < 0 {
				n = len(reads)
			}
			if all := len(inputs[topic]); sources[topic].Pooled(all) {
				pools = append(pools, sources[topic].addPooled(t, reads[:n]))
			} else {
				sources[topic].addDedicated(t, reads[:n], batchRows(all))
			}
			reads = reads[n:]
		}
	}
	for _, p := range pools {
		p.share(max(pooledReaders/len(pools), 2), pooledBytes/len(pools))
	}
	return tasks
}
