package local

import (
	"slices"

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

func pooled(s source, partitions int) bool {
	return partitions > fewPartitions || partitions > fewFiles && s.bounded()
}

// sourceTasks returns how many tasks read each topic, unless its stage is ordered.
func (a *App) sourceTasks(inputs map[string][]task.Origin, keyPartitions int) map[string]int {
	tasks := map[string]int{}
	for topic, origins := range inputs {
		if tasks[topic] = len(origins); a.sources[topic] != nil && pooled(a.sources[topic], len(origins)) {
			tasks[topic] = min(len(origins), keyPartitions, maxPooledTasks)
		}
	}
	return tasks
}

// assign gives the runners their partitions. It opens no Reader yet.
func (r *run) assign(inputs map[string][]task.Origin) {
	var pools []*pool
	for _, runner := range r.runners {
		for reads := runner.Reads; len(reads) > 0; {
			topic := reads[0].Topic
			n := slices.IndexFunc(reads, func(o task.Origin) bool { return o.Topic != topic })
			if n < 0 {
				n = len(reads)
			}
			if all := len(inputs[topic]); pooled(r.sources[topic], all) {
				pools = append(pools, r.sources[topic].addPooled(runner, reads[:n]))
			} else {
				r.sources[topic].addDedicated(runner, reads[:n], batchRows(all))
			}
			reads = reads[n:]
		}
	}
	for _, p := range pools {
		p.share(max(pooledReaders/len(pools), 2), pooledBytes/len(pools))
	}
}
