package barrier

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A model is an application of two stages, with a shuffle between them and three tasks in each.
type model struct {
	t       *testing.T
	log     *progress.Log
	tracker *Tracker
	tasks   []*modelTask
}

type modelTask struct {
	*Task
	stage    *Stage
	fields   progress.Fields
	clock    int64
	dirty    bool
	recorded bool // it has committed that it no longer runs
	saved    int
}

func newModel(t *testing.T, bounded bool) *model {
	stages := []*graph.Stage{{ID: 0, Inputs: []*graph.Input{{Topic: "input"}}}, {ID: 1}}
	p := &plan.Partitioned{TaskCounts: []int{3, 3}, Physical: &plan.Physical{
		Plan: &graph.Plan{Stages: stages}, NamedLinks: []plan.Link{{Link: &graph.Link{From: stages[0], To: stages[1]}}},
	}}
	m := &model{t: t, log: progress.NewLog("progress")}
	m.tracker = NewTracker(m.log, p, bounded, 0)
	for i := range 6 {
		task := &modelTask{Task: m.tracker.NewTask(i % 3), clock: int64(i)}
		task.stage = task.AddStage(stages[i/3], &task.fields)
		m.tasks = append(m.tasks, task)
	}
	return m
}

func (m *model) write(key string, value []byte, generation int32) {
	if err := cmp.Or(applyRecord(m.log, key, string(value)), m.tracker.Update(&group.Assignment{Generation: generation})); err != nil {
		m.t.Fatal(err)
	}
	for _, t := range m.tasks {
		t.Notify()
	}
}

// run has the tasks step and commit in a random order.
func (m *model) run(seed uint64, generation int32) {
	random := rand.New(rand.NewPCG(seed, 0))
	unstopped := func(t *modelTask) bool { return !t.recorded }
	for range 1000 {
		t := m.tasks[random.IntN(len(m.tasks))]
		if random.IntN(3) == 0 {
			t.dirty, t.recorded = false, !t.stage.Running()
			m.write("task", t.fields.Entry(nil), generation)
			continue
		}
		if t.Follow(); !t.dirty {
			if _, due := t.Snapshot(); due {
				if t.saved++; slices.ContainsFunc(m.tasks[3:], func(t *modelTask) bool { return t.clock != 5 }) {
					m.t.Fatalf("seed %d: a snapshot comes before all clocks are the highest", seed)
				}
			}
		}
		switch t.stage.Next(Status{Firing: random.IntN(4) == 0, Ended: true}) {
		case ListEnds:
			if t.stage.stage.ID == 1 && slices.ContainsFunc(m.tasks[:3], unstopped) {
				m.t.Fatalf("seed %d: the shuffle's ends are listed while a source may still send", seed)
			}
		case Drain:
			t.stage.Drained(task.ClockVector{t.clock})
			t.dirty = true
		case AdvanceClocks:
			t.clock, t.dirty = t.stage.Highest()[0], true
			t.stage.Advanced()
		}
	}
}

func (m *model) expect(seed uint64, saved int, running bool) {
	m.t.Helper()
	for i, t := range m.tasks {
		if t.saved != saved || t.stage.Running() != running {
			m.t.Fatalf("seed %d: task %d has saved %d times, and runs: %v", seed, i, t.saved, t.stage.Running())
		}
	}
}

func TestEveryTaskSavesOnceAtABarrier(t *testing.T) {
	for seed := range uint64(40) {
		m, hold := newModel(t, false), seed%2 == 0
		m.write(Key, progress.EncodeDocument(Barrier{ID: 7, Generation: 4, Hold: hold}), 4)
		m.run(seed, 4)
		m.expect(seed, 1, !hold)
		if got := m.tracker.MustCatchUp(&group.Assignment{Generation: 5}); got != hold {
			t.Fatalf("seed %d: it must catch up: %v", seed, got)
		}
		m.run(seed, 5) // The barrier lapses.
		m.expect(seed, 1, true)
	}
}

func TestABoundedApplicationFinishesFromItsSourcesDown(t *testing.T) {
	for seed := range uint64(20) {
		m := newModel(t, true)
		m.run(seed, 1)
		if m.expect(seed, 0, false); !m.tracker.Finished {
			t.Fatalf("seed %d: it has not finished", seed)
		}
	}
}
