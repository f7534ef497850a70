package simulator

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// A cut is a checkpoint that is being taken.
type cut struct {
	missing    int  // tasks
	atRest     bool // nothing was left to read or deliver when it began
	snapshots  []job.Snapshot
	inputs     []checkpoint.Input
	written    []written
	watermarks [][][]task.OpView // by stage, partition and operator
}

// start builds the tasks from the last checkpoint, with new memory budgets.
func (s *simulation) start() {
	plan, err := graph.Of(s.topology).Plan()
	must(err)
	s.workers, s.taking = nil, nil
	settings := job.Settings{
		Partitions: s.partitions, Backend: s.backend, NoAlignment: true, Logger: slog.New(slog.DiscardHandler),
		MemoryBytes: oneOf[int64](s.dice, 0, 1, 20_000), CacheBytes: oneOf[int64](s.dice, 0, 1, 3000, job.DefaultCacheBytes),
	}
	settings.NoCache = settings.CacheBytes == 0
	cfg := job.Config{
		Settings: settings, Plan: plan, Inputs: map[string][]task.Origin{}, Log: s.log, From: s.saved, FromLog: s.savedIn,
		Connect: func(t *job.Task) (task.Transport, func()) {
			s.workers = append(s.workers, &worker{Task: t, sim: s, out: make([][]*queue, len(plan.Links))})
			return s.workers[t.Index], nil
		},
		Output: func(t *job.Task, out *graph.Output) task.Consumer { return s.workers[t.Index].output(out) },
	}
	for name, partitions := range s.inputs {
		for p := range partitions {
			cfg.Inputs[name] = append(cfg.Inputs[name], task.Origin{Topic: name, Partition: strconv.Itoa(p)})
		}
	}
	s.note("start with %d partitions on %s, memory %d, cache %d", cfg.Partitions, cfg.Backend, cfg.MemoryBytes, cfg.CacheBytes)
	s.countConfig(cfg)
	s.job, err = job.Open(context.Background(), cfg)
	must(err)
	for _, link := range plan.Links {
		for _, from := range s.job.Stages[link.From.ID] {
			for _, to := range s.job.Stages[link.To.ID] {
				q, sender := &queue{to: s.workers[to.Index], pace: s.pace()}, s.workers[from.Index]
				sender.out[link.ID], q.to.in = append(sender.out[link.ID], q), append(q.to.in, q)
			}
		}
	}
	for _, w := range s.workers {
		if w.openFeeds(); s.oneIn(2) {
			w.work(nil)
		}
	}
}

func (s *simulation) countConfig(cfg job.Config) {
	s.used.add(cfg.Backend.String() + " backend")
	if cfg.Backend == millrace.LSM && cfg.MemoryBytes > 0 {
		s.used.add("tiny memory budget")
	}
	if cfg.Backend == millrace.Auto && cfg.MemoryBytes > 0 {
		s.used.add("spill")
	}
	switch cfg.CacheBytes {
	case 0:
		s.used.add("no cache")
	case job.DefaultCacheBytes:
		s.used.add("large cache")
	default:
		s.used.add("tiny cache")
	}
}

func (s *simulation) stop() error {
	old := s.job
	if s.job = nil; old == nil {
		return nil
	}
	return old.Close()
}

// beginCheckpoint asks for a barrier, which each source starts when it next can.
func (s *simulation) beginCheckpoint() {
	s.taking = &cut{missing: len(s.workers), snapshots: make([]job.Snapshot, len(s.workers))}
	for _, tasks := range s.job.Stages {
		s.taking.watermarks = append(s.taking.watermarks, make([][]task.OpView, len(tasks)))
	}
	for _, w := range s.workers {
		w.asked = len(w.feeds) > 0
	}
}

// completeCheckpoint stores and publishes a cut, which commits the output before it.
func (s *simulation) completeCheckpoint() {
	ctx, c := context.Background(), s.taking
	m, err := s.job.Store(ctx, c.snapshots)
	must(err)
	if s.faults > 0 && s.oneIn(12) {
		s.crash("crash before publishing")
		return
	}
	m.ID, m.Inputs = s.saved.ID+1, c.inputs
	must(s.log.Publish(ctx, m))
	must(s.log.Prune(ctx, 1))
	s.saved, s.savedIn, s.savedWatermarks, s.taking = m, nil, c.watermarks, nil
	s.committed = append(s.committed, c.written...)
	s.finished = !slices.ContainsFunc(c.inputs, func(in checkpoint.Input) bool { return !in.Done })
	s.note("checkpoint %d, with %d records committed", m.ID, len(s.committed))
	s.used.add("checkpoint")
	if c.atRest && s.open {
		must(compareSettled(s.outputs, s.committed))
		s.used.add("rest before the end of input")
		s.open = false
	}
	if s.faults > 0 && s.oneIn(3) {
		s.fail()
	}
}

// fail stops the job where it is, and starts it again in one way or another.
func (s *simulation) fail() {
	switch {
	case s.savedWatermarks == nil:
		s.crash("crash before any checkpoint")
	case s.oneIn(3):
		s.rescale()
	case s.savedIn != nil:
		s.crash("crash after a rescale")
	case s.oneIn(6):
		s.backend = map[millrace.Backend]millrace.Backend{millrace.Memory: millrace.LSM, millrace.LSM: millrace.Memory}[s.backend]
		s.crash("change of backend")
	case s.taking != nil:
		s.crash("crash during a checkpoint")
	default:
		s.crash("crash")
	}
}

// rescale goes on from a savepoint of the last checkpoint.
func (s *simulation) rescale() {
	if ctx := context.Background(); s.savedIn == nil {
		storage := checkpoint.InMemory()
		w, err := job.NewSavepoint(ctx, storage)
		must(err)
		must(w.Export(ctx, s.log, s.saved, backend.LSMConfig{}))
		s.savedIn, s.saved, err = job.OpenSavepoint(ctx, storage)
		must(err)
		s.log = checkpoint.Open(checkpoint.InMemory())
	}
	s.chooseLayout()
	s.crash("savepoint rescale")
}

// crash loses all that the last checkpoint does not have.
func (s *simulation) crash(kind string) {
	s.note("%s", kind)
	s.used.add(kind)
	s.faults--
	must(s.stop())
	s.start()
	s.finished = false
	// A barrier with nothing read before it shows the watermarks just as restored.
	if s.oneIn(2) {
		s.beginCheckpoint()
		for _, w := range s.workers {
			if w.asked {
				w.passBarrier()
			}
		}
	}
}

func (s *simulation) chooseLayout() {
	s.partitions, s.backend = int(s.between(1, 4)), oneOf(s.dice, millrace.Auto, millrace.Auto, millrace.Memory, millrace.LSM)
}

func (s *simulation) note(format string, args ...any) {
	s.story = append(s.story, fmt.Sprintf("step %d: ", s.steps)+fmt.Sprintf(format, args...))
}
