package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A Partitioned plan is a physical plan with the partition counts that the cluster gives it.
type Partitioned struct {
	*Physical
	Topics     map[string]admin.Topic
	shuffled   int      // the tasks of a subtopology that reads no input
	TaskCounts []int    // by stage
	TaskIDs    []TaskID // by task number
	firstTasks map[*graph.Stage]TaskID
	Origins    map[uint32]task.Origin

	// Fingerprint is the same for instances that can work together.
	Fingerprint string
}

// A TaskID identifies a task of the group: one partition of a subtopology.
type TaskID struct {
	*Subtopology
	Number, Partition int
}

// String returns the task's name in the progress log and among the checkpoints.
func (id TaskID) String() string { return id.Name + "-" + strconv.Itoa(id.Partition) }

// Partition takes the topology's own topics, and the metadata of an earlier run, if any.
func Partition(p *Physical, topics map[string]admin.Topic, recorded *Metadata) (*Partitioned, error) {
	pp := &Partitioned{Physical: p, Topics: topics, TaskCounts: make([]int, len(p.Stages)), firstTasks: map[*graph.Stage]TaskID{}, Origins: map[uint32]task.Origin{}}
	if err := p.formatStages(recorded); err != nil {
		return nil, err
	}
	widest := 1
	for _, s := range p.Stages {
		for _, in := range s.Inputs {
			switch {
			case in.Global:
			case p.IsBound(in.Topic):
				widest = max(widest, boundPartitions)
			default:
				widest = max(widest, topics[in.Topic].Partitions)
			}
			for _, tp := range pp.Partitions(in.Topic) {
				origin := tp.Origin()
				pp.Origins[task.OriginID(origin.Topic, origin.Partition)] = origin
			}
		}
	}
	pp.shuffled = cmp.Or(p.options.Partitions, recorded.Partitions, min(widest, job.MaxPartitions))

	fingerprint := sha256.New()
	fmt.Fprintln(fingerprint, p.options.Bounded)
	for _, sub := range p.Subtopologies {
		size, err := pp.size(sub)
		if err != nil {
			return nil, err
		}
		for _, s := range sub.Stages {
			if pp.TaskCounts[s.ID] = size; s.Global() {
				pp.TaskCounts[s.ID] = 1
			}
			if _, ok := pp.firstTasks[s]; !ok {
				pp.firstTasks[s] = TaskID{sub, len(pp.TaskIDs), 0}
			}
			fmt.Fprintln(fingerprint, sub.Name, s.ID, size, pp.Reads(s, 0))
			if s.KeyFormat != nil {
				fmt.Fprintln(fingerprint, *s.KeyFormat)
			}
		}
		for p := range size {
			pp.TaskIDs = append(pp.TaskIDs, TaskID{sub, len(pp.TaskIDs), p})
		}
		for _, s := range sub.Stores {
			fmt.Fprintln(fingerprint, s.Changelog, s.Kind, s.ID)
		}
		if sources, sinks := p.SourcesOf(sub.Stages...), p.SinksOf(sub); len(sources)+len(sinks) > 0 {
			fmt.Fprintln(fingerprint, "bound", sources, sinks)
		}
	}
	for _, link := range p.NamedLinks {
		fmt.Fprintln(fingerprint, link.Topic, link.ChannelNames)
	}
	for _, name := range p.CombinedChannels() {
		fmt.Fprintln(fingerprint, "combined", name)
	}
	fmt.Fprintln(fingerprint, p.layoutLines())
	for _, lineage := range p.Lineage() {
		for _, in := range lineage.Inputs {
			// An edit between an input and an output needs no backfill, so no task has to wait for one.
			if lineage.Store != "" || in.Store != "" {
				fmt.Fprintln(fingerprint, lineage.Dataset, in, in.Lookup, in.Table)
			}
		}
	}
	pp.Fingerprint = fmt.Sprintf("%x", fingerprint.Sum(nil)[:8])
	return pp, pp.checkSoleReaders()
}

// size returns the number of a subtopology's tasks.
func (pp *Partitioned) size(sub *Subtopology) (int, error) {
	first, pinned := "", 0
	for _, s := range sub.Stages {
		pinned = cmp.Or(pp.Pinned[s.ID], pinned)
		if s.Ordered && !s.Paired || !s.Global() && len(pp.SourcesOf(s)) > 0 {
			return 1, nil
		}
		for _, in := range s.Inputs {
			if in.Global {
				continue
			}
			first = cmp.Or(first, in.Topic)
			if a, b := pp.Topics[first].Partitions, pp.Topics[in.Topic].Partitions; a != b {
				return 0, fmt.Errorf("topics %q and %q meet by key, but have %d and %d partitions, as their saved stores do; stop with a savepoint and start a new Application from it", first, in.Topic, a, b)
			}
		}
	}
	if first == "" {
		return cmp.Or(pinned, pp.shuffled), nil
	}
	return pp.Topics[first].Partitions, nil
}

// Reads returns the partitions, of inputs or of repartition topics, that a task reads.
func (pp *Partitioned) Reads(s *graph.Stage, partition int) (tps []admin.TopicPartition) {
	for _, in := range s.Inputs {
		if !in.Global && (!s.Ordered || s.Paired) && !pp.IsBound(in.Topic) {
			tps = append(tps, admin.TopicPartition{Topic: in.Topic, Partition: int32(partition)})
			continue
		}
		tps = append(tps, pp.Partitions(in.Topic)...)
	}
	return append(tps, pp.ShuffledInputs(s, partition)...)
}

// ShuffledInputs returns the partitions of repartition topics that a task reads.
func (pp *Partitioned) ShuffledInputs(s *graph.Stage, partition int) (tps []admin.TopicPartition) {
	for _, link := range pp.NamedLinks {
		if link.To == s && link.Topic != "" {
			tps = append(tps, admin.TopicPartition{Topic: link.Topic, Partition: int32(partition)})
		}
	}
	return tps
}

// ShuffledOutputs returns the partitions of repartition topics that a subtopology writes to.
func (pp *Partitioned) ShuffledOutputs(sub *Subtopology) (tps []admin.TopicPartition) {
	for _, link := range pp.NamedLinks {
		if slices.Contains(sub.Stages, link.From) && link.Topic != "" {
			tps = append(tps, admin.Partitions(link.Topic, pp.TaskCounts[link.To.ID])...)
		}
	}
	return tps
}

// Owns returns the partitions that a task alone reads, whose offsets the group keeps.
func (pp *Partitioned) Owns(id TaskID) (tps []admin.TopicPartition) {
	for _, stage := range id.Stages {
		if !stage.Global() {
			tps = append(tps, pp.Reads(stage, id.Partition)...)
		}
	}
	return append(tps, pp.Fences(id.Subtopology)...)
}

// InternalTopics returns the partition count of each changelog and repartition topic.
func (pp *Partitioned) InternalTopics() (changelogs, shuffles map[string]int) {
	changelogs, shuffles = map[string]int{}, map[string]int{}
	for _, s := range slices.Concat(pp.StageStores...) {
		changelogs[s.Changelog] = pp.TaskCounts[s.Stage]
	}
	for _, link := range pp.NamedLinks {
		if link.Topic != "" {
			shuffles[link.Topic] = pp.TaskCounts[link.To.ID]
		}
	}
	return changelogs, shuffles
}

// StatefulTasks counts the stage tasks, in all instances, that have stores. It is at least 1.
func (pp *Partitioned) StatefulTasks() (tasks int) {
	for stage, stores := range pp.StageStores {
		if len(stores) > 0 {
			tasks += pp.TaskCounts[stage]
		}
	}
	return max(tasks, 1)
}

// SubscribedTopics returns the topics that the group reads.
func (pp *Partitioned) SubscribedTopics() []string {
	topics := map[string]bool{}
	for _, id := range pp.TaskIDs {
		for _, tp := range pp.Owns(id) {
			topics[tp.Topic] = true
		}
	}
	return slices.Sorted(maps.Keys(topics))
}

// StageTaskIDs returns the stage tasks of a task that are not copies of others.
func (pp *Partitioned) StageTaskIDs(id TaskID) (ids []job.TaskID) {
	for _, stage := range id.Stages {
		if !stage.Global() || pp.FirstTask(stage) == id {
			ids = append(ids, job.TaskID{Stage: stage.ID, Partition: id.Partition})
		}
	}
	return ids
}

// FirstTask returns the first task that has a stage.
func (pp *Partitioned) FirstTask(stage *graph.Stage) TaskID { return pp.firstTasks[stage] }

// Partitions returns those of a topic that the plan knows.
func (pp *Partitioned) Partitions(topic string) []admin.TopicPartition {
	return admin.Partitions(topic, pp.Topics[topic].Partitions)
}

// Copartitioned reports whether a stage's tasks each take their own partitions of several
// inputs in time order, which is right only if those have the same keys.
func (pp *Partitioned) Copartitioned(stage *graph.Stage) bool {
	return stage.Paired && len(stage.Inputs) > 1 && pp.TaskCounts[stage.ID] > 1
}

// InputName returns the progress log's name for a task's position in a partition.
func (pp *Partitioned) InputName(tp admin.TopicPartition, global bool, reader TaskID) string {
	if global {
		return "copy/" + tp.String() + "/" + reader.String()
	}
	return progress.PositionName(tp)
}

// AlignmentName returns the progress log's name for a source task's alignment state.
func AlignmentName(stage *graph.Stage, partition int) string {
	return progress.Name("standing", stage.Inputs[0].Topic, partition)
}

// AlignmentPeers returns the names of the other source tasks whose watermarks meet a task's.
func (pp *Partitioned) AlignmentPeers(own *graph.Stage, partition int) (names []string) {
	for _, stage := range pp.Stages {
		if len(stage.Inputs) == 0 || stage.Group != own.Group {
			continue
		}
		for p := range pp.TaskCounts[stage.ID] {
			if stage != own || p != partition {
				names = append(names, AlignmentName(stage, p))
			}
		}
	}
	return names
}

// SavedStores lists the subtopology's stores, with a group for each stage that has any.
func (id TaskID) SavedStores() (stores []checkpoint.Store) {
	group := -1
	for i, st := range id.Stores {
		if i == 0 || st.Stage != id.Stores[i-1].Stage {
			group++
		}
		stores = append(stores, checkpoint.Store{Name: st.Name, Kind: st.Kind, ID: st.ID, Group: group})
	}
	return stores
}

// ExportedStores returns the stores that a task saves: of a global table, only the first copy.
func (pp *Partitioned) ExportedStores(id TaskID) (stores []checkpoint.Store) {
	for _, s := range id.SavedStores() {
		first := slices.IndexFunc(pp.TaskIDs, func(other TaskID) bool {
			return slices.ContainsFunc(other.Stores, func(st Store) bool { return st.Name == s.Name })
		})
		if !state.IsReplica(s.Name) || first == id.Number && !slices.ContainsFunc(stores, func(t checkpoint.Store) bool { return t.Name == s.Name }) {
			stores = append(stores, s)
		}
	}
	return stores
}
