package bound

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/binding/sink"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// To its sinks, each task is a job of its own, and each owner of the task a run of that job.
// A run commits its number before it stages anything, so the next knows what to discard.
// That commit also proves that no earlier run can commit again. Without it, an instance
// that had been paused could discard what its successor has prepared.

// receipts are the document of one task.
type receipts struct {
	Job        string              `json:"job"`
	Run        int64               `json:"run"`
	Recovered  int64               `json:"recovered,omitempty"` // the last run that has cleared up after earlier ones
	Checkpoint int64               `json:"checkpoint,omitempty"`
	Topics     []string            `json:"topics"`
	Receipts   map[string][]string `json:"receipts,omitempty"` // by topic
}

// recover makes the rows of the receipts visible, and discards all others of the runs so far.
func (r *receipts) recover(ctx context.Context, sinks map[string]*sink.Sink, logger *slog.Logger) error {
	for _, topic := range r.Topics {
		to := sinks[topic]
		if to == nil {
			if len(r.Receipts[topic]) > 0 {
				logger.Warn("a topic is no longer bound to a sink, so its last rows stay uncommitted if their instance crashed", "topic", topic)
			}
			continue
		}
		var err error
		if len(r.Receipts[topic]) > 0 {
			err = to.Recover(ctx, r.Receipts[topic])
		}
		// The run before the last to recover may have been alive then, and staging.
		for run := max(r.Recovered-1, 1); run <= r.Run && err == nil; run++ {
			err = to.Discard(ctx, sink.RunID(r.Job, run))
		}
		if err != nil {
			return fmt.Errorf("output %q: %w", topic, err)
		}
	}
	return nil
}

// Sinks are the bound sinks of one task, of which it may have none.
type Sinks struct {
	env    *app.Env
	key    string
	topics []string
	tasks  []*sink.Task

	saved    receipts
	prepared map[string][]string // for the next commit
	outdated bool                // the document, though its receipts may not be
	fresh    bool                // the saved receipts have yet to be committed in their sinks
}

// NewSinks returns those of some topics, for the task of a name.
func NewSinks(env *app.Env, task string, topics []string) *Sinks {
	return &Sinks{env: env, key: progress.SinksPrefix + task, topics: topics}
}

// Any reports whether there are any.
func (s *Sinks) Any() bool { return len(s.topics) > 0 }

// Claim takes the sinks over from the task's former owner. The progress log must have that
// one's last commit. commit has to fail unless this instance has owned the task since.
func (s *Sinks) Claim(ctx context.Context, commit func(key string, document any) error) error {
	if !s.Any() {
		return nil
	}
	r, err := progress.Document[receipts](s.env.Progress.Log, s.key)
	if err != nil {
		return err
	}
	r.Job, r.Run = cmp.Or(r.Job, sink.NewJobID()), r.Run+1
	r.Topics = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Topics, s.topics))))
	if err := cmp.Or(commit(s.key, r), context.Cause(ctx)); err != nil {
		return err
	}
	if err := r.recover(ctx, s.env.Plan.Bound.Sinks, s.env.Logger); err != nil {
		return err
	}
	s.saved, s.outdated = receipts{Job: r.Job, Run: r.Run, Recovered: r.Run, Checkpoint: r.Checkpoint, Topics: s.topics}, true
	return nil
}

// Add gives the writers of a stage their id. It follows [Sinks.Claim].
func (s *Sinks) Add(t *sink.Task) {
	t.RunID, t.Index, s.tasks = sink.RunID(s.saved.Job, s.saved.Run), len(s.tasks), append(s.tasks, t)
}

// Prepare readies a stage's output for the next commit. With flush, it keeps no rows back.
func (s *Sinks) Prepare(t *sink.Task, flush bool) error {
	if !s.Any() {
		return nil
	}
	t.Flush()
	receipts, err := t.Prepare(s.saved.Checkpoint+1, flush)
	for topic, receipt := range receipts {
		if s.prepared == nil {
			s.prepared = map[string][]string{}
		}
		if receipt != "" {
			s.prepared[topic] = append(s.prepared[topic], receipt)
		}
	}
	return err
}

// Record follows the Prepare of every stage. It adds their receipts to the transaction,
// and reports whether they are new.
func (s *Sinks) Record(to *txn.Producer) (wrote bool) {
	wrote = s.outdated || !maps.EqualFunc(s.prepared, s.saved.Receipts, slices.Equal)
	s.saved.Checkpoint++
	if s.saved.Receipts, s.prepared, s.outdated, s.fresh = s.prepared, nil, false, wrote; wrote {
		to.WriteDocument(s.key, s.saved)
	}
	return wrote
}

// HaveReceipts reports whether there were any at the last Record. The next has none, unless
// it has more rows or some are kept back.
func (s *Sinks) HaveReceipts() bool { return len(s.saved.Receipts) > 0 }

// Commit follows the commit of the transaction, and reports whether it had anything to do.
// It calls waiting with each topic before it calls that one's sink.
func (s *Sinks) Commit(ctx context.Context, waiting func(topic string)) (bool, error) {
	if !s.fresh || !s.HaveReceipts() {
		return false, nil
	}
	s.fresh = false
	for _, topic := range slices.Sorted(maps.Keys(s.saved.Receipts)) {
		waiting(topic)
		if err := s.env.Plan.Bound.Sinks[topic].Commit(ctx, s.saved.Receipts[topic]); err != nil {
			return true, fmt.Errorf("output %q: %w; the task's next owner will commit these rows", topic, err)
		}
	}
	return true, nil
}

// Delete follows the last Commit of a task that will not run again.
func (s *Sinks) Delete(to *txn.Producer) {
	if s.Any() {
		to.DeleteDocument(s.key)
	}
}

// Close closes the Writers.
func (s *Sinks) Close() (err error) {
	for _, t := range s.tasks {
		err = errors.Join(err, t.Close())
	}
	return err
}

// Staged is what the tasks of an application have left in its sinks, by their keys.
type Staged map[string]*receipts

// ReadStaged is for when no task is running.
func ReadStaged(log *progress.Log) (e Staged, err error) {
	e = Staged{}
	for _, key := range log.Keys(progress.SinksPrefix) {
		if e[key], err = progress.Document[receipts](log, key); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// Recover shows the rows that the tasks have committed, and discards the rest.
func (e Staged) Recover(ctx context.Context, sinks map[string]*sink.Sink, logger *slog.Logger) error {
	for _, key := range slices.Sorted(maps.Keys(e)) {
		if err := e[key].recover(ctx, sinks, logger); err != nil {
			return err
		}
	}
	return nil
}

// Retire completes the output of an earlier plan's tasks, since the present one's may have
// other names and other keys. commit is as for [Sinks.Claim], by the owner of the first task.
func Retire(ctx context.Context, env *app.Env, to *txn.Producer, commit func() error) error {
	e, err := ReadStaged(env.Progress.Log)
	if err != nil || len(e) == 0 {
		return err
	}
	for key, r := range e {
		to.WriteDocument(key, r)
	}
	if err := commit(); err != nil {
		return err
	}
	if err := e.Recover(ctx, env.Plan.Bound.Sinks, env.Logger); err != nil {
		return err
	}
	for key := range e {
		to.DeleteDocument(key)
	}
	return commit()
}
