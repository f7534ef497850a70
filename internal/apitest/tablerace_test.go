package apitest_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A race runs a model's tasks, and delivers their batches in any order that
// keeps those from one task to another in sequence.
type race struct {
	*tableModel
	t       *testing.T
	plan    *graph.Plan
	job     *job.Job
	transit []raceBatch
	changes map[string][]millrace.Record[string, millrace.Change[string]]
}

type raceBatch struct {
	from, to *job.Task
	batch    *task.Packet
}

type raceTransport struct {
	*race
	from *job.Task
}

func (raceTransport) Acquire(int, int) *task.Packet { return new(task.Packet) }

func (r raceTransport) Send(link, to int, p *task.Packet) {
	r.transit = append(r.transit, raceBatch{r.from, r.job.Stages[r.plan.Links[link].To.ID][to], p})
}

func newRace(t *testing.T, m *tableModel) *race {
	t.Helper()
	r := &race{tableModel: m, t: t, changes: map[string][]millrace.Record[string, millrace.Change[string]]{}}
	var err error
	r.plan, err = graph.Of(m.topology).Plan()
	r.must(err)
	inputs := map[string][]task.Origin{}
	for _, stage := range r.plan.Stages {
		for _, in := range stage.Inputs {
			inputs[in.Topic] = []task.Origin{{Topic: in.Topic, Partition: "0"}}
		}
	}
	settings := job.Settings{Partitions: 1 + m.rand.IntN(4), CacheBytes: 4000 * m.rand.Int64N(3), NoAlignment: true, Logger: slog.New(slog.DiscardHandler)}
	settings.NoCache = settings.CacheBytes == 0
	r.job, err = job.Open(t.Context(), job.Config{
		Settings: settings, Plan: r.plan, Inputs: inputs, Log: checkpoint.Open(checkpoint.InMemory()), From: new(checkpoint.Manifest),
		Connect: func(from *job.Task) (task.Transport, func()) { return raceTransport{r, from}, nil },
		Output: func(_ *job.Task, out *graph.Output) task.Consumer {
			return task.EachRecord(func(k, v types.Ptr, _ *task.Meta) {
				r.changes[out.Topic] = append(r.changes[out.Topic], millrace.Record[string, millrace.Change[string]]{
					Key: *(*string)(k), Value: millrace.Some(*(*millrace.Change[string])(v)),
				})
			})
		},
	})
	r.must(err)
	t.Cleanup(func() { r.must(r.job.Close()) })
	return r
}

func (r *race) must(err error) {
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *race) run(t *job.Task, work func()) {
	r.must(t.Run(0, work))
	r.must(t.Flush())
}

// deliver hands over up to n batches.
func (r *race) deliver(n int) {
	for ; n != 0 && len(r.transit) > 0; n-- {
		pick := r.transit[r.rand.IntN(len(r.transit))]
		i := slices.IndexFunc(r.transit, func(p raceBatch) bool { return p.from == pick.from && p.to == pick.to })
		next := r.transit[i]
		r.transit = slices.Delete(r.transit, i, i+1)
		r.run(next.to, func() { next.to.Receive(next.batch) })
	}
}

// feeds returns what sends a record to each topic.
func (r *race) feeds() map[string]func(key string, row modelRow) {
	feeds := map[string]func(string, modelRow){}
	for _, reader := range r.job.Tasks() {
		for _, origin := range reader.Reads {
			feed := task.NewSourcePartition(reader.Task, origin.Topic, origin.Partition, nil)
			feeds[origin.Topic] = func(key string, row modelRow) {
				one := task.NewBuffer(feed.Shape)
				var v types.Ptr
				if row.value.Present {
					v = types.Ptr(&row.value.Value)
				}
				r.must(one.AddInput(types.Ptr(&key), v, at(row.time), 0, task.Headers{}))
				r.run(reader, func() { feed.Push(&one.Batch, 0, 1) })
			}
		}
	}
	return feeds
}

func TestTablesEndAsTheModelDoesHoweverStagesRace(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := newRace(t, newTableModel(seed))
			feeds := r.feeds()
			send := func(name, key string, row modelRow) {
				feeds[name](key, row)
				r.deliver(r.rand.IntN(4))
			}
			settle := func() {
				for _, task := range r.job.Tasks() {
					r.deliver(-1)
					r.run(task, task.Drain)
				}
				for _, i := range r.watched {
					r.check(t, i, r.changes[changesOf(i).Name])
				}
			}
			for range 3 {
				for range 25 {
					send(r.write())
				}
				settle()
			}

			// With every row deleted, a foreign-key join must have kept nothing.
			for i, written := range r.topics {
				for k := range modelKeys {
					written[fmt.Sprint(k)] = modelRow{}
					send(fmt.Sprint("t", i), fmt.Sprint(k), modelRow{time: 50})
				}
			}
			settle()
			for _, task := range r.job.Tasks() {
				alone := !slices.ContainsFunc(task.Stage.Nodes, func(n *graph.Node) bool {
					return len(n.Stores) > 0 && !slices.Contains([]string{"Answer", "JoinForeignKey", "LeftJoinForeignKey"}, n.Kind)
				})
				if rows := task.State.Rows(); alone && rows > 0 {
					t.Errorf("stage %d keeps %d rows\n%s", task.Stage.ID, rows, r.topology.Describe())
				}
			}
		})
	}
}
