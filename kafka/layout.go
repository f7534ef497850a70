package kafka

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// A layout is a blueprint with the partition counts that the cluster gives it.
type layout struct {
	*blueprint
	topics   map[string]topicInfo
	shuffled int    // the tasks of a unit that reads no input
	tasks    []int  // by stage
	slots    []slot // by task number
	firsts   map[*graph.Stage]slot
	origins  map[uint32]task.Origin

	// shape is the same for instances that can work together.
	shape string
}

// A slot is one partition of a unit.
type slot struct {
	*unit
	number, partition int
}

func (s slot) String() string { return s.name + "-" + strconv.Itoa(s.partition) }

// A place is a partition of a topic.
type place struct {
	topic     string
	partition int32
}

func (p place) String() string { return p.topic + "/" + strconv.Itoa(int(p.partition)) }

func (p place) origin() task.Origin {
	return task.Origin{Topic: p.topic, Partition: strconv.Itoa(int(p.partition))}
}

// newLayout takes the topology's own topics, and the catalog of an earlier run, if any.
func newLayout(b *blueprint, cfg Config, topics map[string]topicInfo, recorded *catalog) (*layout, error) {
	l := &layout{blueprint: b, topics: topics, tasks: make([]int, len(b.Stages)), firsts: map[*graph.Stage]slot{}, origins: map[uint32]task.Origin{}}
	widest := 1
	for _, s := range b.Stages {
		for _, in := range s.Inputs {
			if !in.Global {
				widest = max(widest, topics[in.Topic].partitions)
			}
			for p := range int32(topics[in.Topic].partitions) {
				origin := place{in.Topic, p}.origin()
				l.origins[task.OriginID(origin.Topic, origin.Partition)] = origin
			}
		}
	}
	l.shuffled = cmp.Or(cfg.Partitions, recorded.Partitions, min(widest, job.MaxPartitions))

	shape := sha256.New()
	fmt.Fprintln(shape, cfg.Bounded)
	for _, u := range b.units {
		size, err := l.size(u)
		if err != nil {
			return nil, err
		}
		for _, s := range u.stages {
			if l.tasks[s.ID] = size; s.Global() {
				l.tasks[s.ID] = 1
			}
			if _, ok := l.firsts[s]; !ok {
				l.firsts[s] = slot{u, len(l.slots), 0}
			}
			fmt.Fprintln(shape, u.name, s.ID, size, l.reads(s, 0))
		}
		for p := range size {
			l.slots = append(l.slots, slot{u, len(l.slots), p})
		}
		for _, s := range u.stores {
			fmt.Fprintln(shape, s.topic, s.Kind, s.ID)
		}
	}
	for _, link := range b.links {
		fmt.Fprintln(shape, link.topic, link.channels)
	}
	fmt.Fprintln(shape, b.layoutLines())
	for _, lineage := range b.Lineage() {
		for _, in := range lineage.Inputs {
			// An edit between an input and an output needs no backfill, so no task has to wait for one.
			if lineage.Store != "" || in.Store != "" {
				fmt.Fprintln(shape, lineage.Dataset, in, in.Lookup, in.Table)
			}
		}
	}
	l.shape = fmt.Sprintf("%x", shape.Sum(nil)[:8])
	return l, nil
}

// size returns the number of a unit's tasks.
func (l *layout) size(u *unit) (int, error) {
	var first string
	for _, s := range u.stages {
		if s.Ordered && !s.Paired {
			return 1, nil
		}
		for _, in := range s.Inputs {
			if in.Global {
				continue
			}
			first = cmp.Or(first, in.Topic)
			if a, b := l.topics[first].partitions, l.topics[in.Topic].partitions; a != b {
				return 0, fmt.Errorf("topics %q and %q meet by key, but have %d and %d partitions, as their saved stores do; stop with a savepoint and start a new Application from it", first, in.Topic, a, b)
			}
		}
	}
	if first == "" {
		return cmp.Or(l.pinned[u.stages[len(u.stages)-1].ID], l.shuffled), nil
	}
	return l.topics[first].partitions, nil
}

// reads returns the partitions, of inputs or of repartition topics, that a task reads.
func (l *layout) reads(s *graph.Stage, partition int) (places []place) {
	for _, in := range s.Inputs {
		if !in.Global && (!s.Ordered || s.Paired) {
			places = append(places, place{in.Topic, int32(partition)})
			continue
		}
		for p := range int32(l.topics[in.Topic].partitions) {
			places = append(places, place{in.Topic, p})
		}
	}
	for _, link := range l.links {
		if link.To == s && link.topic != "" {
			places = append(places, place{link.topic, int32(partition)})
		}
	}
	return places
}

// owns returns the partitions that a task alone reads, whose offsets the group keeps.
func (l *layout) owns(s slot) (places []place) {
	for _, stage := range s.stages {
		if !stage.Global() {
			places = append(places, l.reads(stage, s.partition)...)
		}
	}
	return places
}

// internal returns the partition count of each changelog and repartition topic.
func (l *layout) internal() (changelogs, shuffles map[string]int) {
	changelogs, shuffles = map[string]int{}, map[string]int{}
	for _, s := range slices.Concat(l.stores...) {
		changelogs[s.topic] = l.tasks[s.stage]
	}
	for _, link := range l.links {
		if link.topic != "" {
			shuffles[link.topic] = l.tasks[link.To.ID]
		}
	}
	return changelogs, shuffles
}

// subscription returns the topics that the group reads.
func (l *layout) subscription() []string {
	topics := map[string]bool{}
	for _, s := range l.slots {
		for _, p := range l.owns(s) {
			topics[p.topic] = true
		}
	}
	return slices.Sorted(maps.Keys(topics))
}

// taskIDs returns the tasks of a slot that are not copies of others.
func (l *layout) taskIDs(s slot) (ids []host.TaskID) {
	for _, stage := range s.stages {
		if !stage.Global() || l.first(stage) == s {
			ids = append(ids, host.TaskID{Stage: stage.ID, Partition: s.partition})
		}
	}
	return ids
}

// first returns the first slot that has a stage.
func (l *layout) first(stage *graph.Stage) slot { return l.firsts[stage] }
