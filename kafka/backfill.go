package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// What an edit has added is filled by the instance that records the new catalog,
// while every task waits for that. It reads the saved tables from their changelogs
// onto its disk, runs all partitions there, and writes the new stores' changelogs.

// upgrade returns the backfill that a recorded catalog needs, if any.
func (s *session) upgrade(ctx context.Context, recorded *catalog) (*graph.Backfill, error) {
	saved := graph.Saved{Stores: slices.Collect(maps.Keys(recorded.Stores)), Lineage: recorded.Lineage, DropUnclaimed: s.cfg.DropUnclaimedState}
	inputs := s.inputTopics()
	for topic := range recorded.Topics {
		if !slices.Contains(inputs, topic) {
			saved.Read = append(saved.Read, topic)
		}
	}
	for _, topic := range inputs {
		if slices.ContainsFunc(s.partitions(topic), func(at place) bool { return s.ledger.position(positionName(at)) > 0 }) {
			saved.Read = append(saved.Read, topic)
		}
	}
	if recorded.Lineage != nil {
		return s.Upgrade(saved)
	}
	var err error
	if saved.Unwritten, err = s.unwritten(ctx); err != nil {
		return nil, err
	}
	return s.Upgrade(saved)
}

// unwritten returns the outputs that have nothing, but for what an interrupted backfill wrote.
func (s *session) unwritten(ctx context.Context) (topics []string, err error) {
	progress, err := document[backfillProgress](s.ledger, backfillKey)
	if err != nil {
		return nil, err
	}
	for _, out := range s.Outputs {
		ends, err := s.cluster.mustList(ctx, logEnd, s.partitions(out.Topic)...)
		if err != nil {
			return nil, err
		}
		if slices.Max(slices.Collect(maps.Values(ends))) == 0 || slices.Contains(progress.Topics, out.Topic) {
			topics = append(topics, out.Topic)
		}
	}
	return topics, nil
}

// backfillProgress is what a backfill has committed. One that is interrupted starts
// again: the rows of stores can be written twice, and it skips the output that was.
type backfillProgress struct {
	Shape  string   `json:"shape"`
	Read   int64    `json:"read"`   // the sum of the application's positions
	Topics []string `json:"topics"` // the changelogs and outputs that it has written to
	Output int64    `json:"output"` // how many records the outputs have had
}

const backfillKey = "backfill"

// A backfiller runs one backfill.
type backfiller struct {
	*loader
	*graph.Backfill
	ctx      context.Context
	progress backfillProgress
	earlier  backfillProgress // of an attempt that was interrupted
	resumes  bool
}

// backfill leaves its last records in the open transaction, for the catalog to follow.
func (s *session) backfill(ctx context.Context, plan *graph.Backfill, recorded *catalog, commit func() error) (err error) {
	defer state.Recover(&err)
	// A savepoint's rows and clocks have to be read back.
	if s.producer.noted {
		if err := commit(); err != nil {
			return err
		}
	}
	if err := s.ledger.catchUp(ctx, s.cluster, logEnd); err != nil {
		return err
	}
	earlier, err := document[backfillProgress](s.ledger, backfillKey)
	if err != nil {
		return err
	}
	b := &backfiller{Backfill: plan, ctx: ctx, earlier: *earlier, progress: backfillProgress{Shape: s.shape, Read: s.sumPositions(recorded)}}
	b.loader = s.newLoader(func() error {
		s.writeDocument(backfillKey, b.progress)
		return commit()
	})
	if b.resumes = earlier.Shape == b.progress.Shape && earlier.Read == b.progress.Read; b.resumes {
		b.progress.Topics = earlier.Topics
	}
	s.cfg.Logger.Info("filling the operators that are new from the saved tables")
	if err := b.run(); err != nil {
		return err
	}
	s.writeDocument(backfillKey, backfillProgress{})
	return nil
}

// sumPositions changes whenever the tasks of a catalog have processed anything.
func (s *session) sumPositions(c *catalog) (sum int64) {
	for topic := range c.Topics {
		for at := (place{topic: topic}); len(s.ledger.get(positionName(at))) > 0; at.partition++ {
			sum += s.ledger.position(positionName(at))
		}
	}
	return sum
}

// use notes that a topic is about to be written to.
func (b *backfiller) use(topic string) error {
	switch {
	case slices.Contains(b.progress.Topics, topic):
	case slices.Contains(b.earlier.Topics, topic):
		return fmt.Errorf("topic %s was partly filled for an upgrade, and the application has changed or run on since; give its store, or that output, a new name", topic)
	default:
		b.progress.Topics = append(b.progress.Topics, topic)
	}
	return nil
}

// hasPart reports whether a store or a scalar is that of one of the named stores.
func hasPart(stores []string, part string) bool {
	return slices.ContainsFunc(stores, func(name string) bool { return graph.Covers(name, part) })
}

func (b *backfiller) run() (err error) {
	read, written := b.Stores()
	var parts []*part // those with stores that take part
	tasks := make([][]*task.Task, len(b.Stages))
	for _, at := range b.slots {
		r := newReplica(b.session, at)
		defer r.cancel()
		for _, stage := range at.stages {
			if len(stage.Inputs) > 0 {
				continue
			}
			p := b.newPart(r, stage)
			tasks[stage.ID] = append(tasks[stage.ID], p.Task)
			if slices.ContainsFunc(b.stores[stage.ID], func(st store) bool { return hasPart(read, st.Name) || hasPart(written, st.Name) }) {
				parts = append(parts, p)
			}
		}
	}

	half := job.HalfBudget(b.cfg.MemoryBytes, b.cfg.CacheBytes)
	lsm := backend.NewLSM(backend.LSMConfig{Dir: filepath.Join(b.work, "backfill-"+b.token()), MemoryBytes: half, Instances: len(parts), Logger: b.cfg.Logger})
	defer func() { err = errors.Join(err, lsm.Close()) }()
	for _, p := range parts {
		if p.backend, err = lsm.Open(b.ctx, nil, nil); err != nil {
			return err
		}
		if err := b.load(p, read); err != nil {
			return err
		}
		if err := p.State.Attach(p.backend, half/int64(len(parts)), true); err != nil {
			return err
		}
	}
	b.began = time.Now()
	if err := b.during(func() error { return b.replay(tasks) }); err != nil {
		return err
	}
	for _, p := range parts {
		if err := b.save(p, written); err != nil {
			return err
		}
	}
	return nil
}

// replay runs the user's functions, so it is a turn that the watchdog follows.
func (b *backfiller) replay(tasks [][]*task.Task) error {
	b.filling.Store(new(slices.Concat(tasks...)))
	b.turns.Add(1)
	defer func() {
		b.turns.Add(1)
		b.filling.Store(nil)
	}()
	return b.Run(tasks, time.Now().UnixMilli())
}

func (b *backfiller) newPart(r *replica, stage *graph.Stage) *part {
	p := &part{r: r, stage: stage}
	p.Task = b.NewTask(stage, b.tasks, task.Env{
		Context: b.ctx, Logger: b.cfg.Logger, Partition: r.partition, State: state.NewSet(b.storeID), Gates: b.Gates(), Origins: b.origins,
		Pace: &task.Pace{MaxBatch: maxBatch}, // never due, but it has the task tell where it is
		Output: func(topic string) any {
			out := p.newOutput(topic)
			out.written = b.skip
			return out.EncodeTo(backfillOutput{out, b})
		},
	})
	return p
}

// load gives a part its clocks, and the rows of some stores.
func (b *backfiller) load(p *part, stores []string) error {
	p.resumeScalars()
	for _, c := range p.r.changelogs {
		if c.stage != p.stage.ID || !hasPart(stores, c.Name) {
			continue
		}
		c.place = b.savedCopy(c)
		e, err := b.listExtent(b.ctx, c.place)
		if err != nil {
			return err
		}
		if e.deleted[c.place] > 0 {
			return fmt.Errorf("what is new cannot be filled from store %q, since offsets 0 to %d of %v have been deleted; run the old topology, stop it with a savepoint, and start a new Application from that", c.Name, e.deleted[c.place]-1, c.place)
		}
		var rows restorer
		err = b.cluster.scan(b.ctx, c.place, e.starts[c.place], e.ends[c.place], kgo.ReadCommitted(), func(records []*kgo.Record) error {
			for _, record := range slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Attrs.IsControl() }) {
				value, whole := c.parts.take(record)
				if !whole {
					continue
				}
				if err := rows.write(c, record, value, []state.Backend{p.backend}); err != nil {
					return fmt.Errorf("changelog %v, offset %d: %w", c.place, record.Offset, err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return p.r.checkParts()
}

// savedCopy returns where a store's rows are. A new copy of a global table has none
// yet, and any other copy will do.
func (b *backfiller) savedCopy(c *changelog) place {
	if state.IsReplica(c.Name) && b.names.changelogs[c.store.topic] == "" {
		for _, topic := range slices.Sorted(maps.Keys(b.names.changelogs)) {
			if strings.HasPrefix(topic, b.application+"-"+flatten(c.Name+"/")) {
				return place{topic: topic}
			}
		}
	}
	return c.place
}

// save writes the rows and clocks of some of a part's stores.
func (b *backfiller) save(p *part, stores []string) error {
	p.State.Flush()
	for _, st := range b.stores[p.stage.ID] {
		if !hasPart(stores, st.Name) {
			continue
		}
		write, prefix := b.writer(b.ctx, st), state.Prefix(st.ID)
		err := b.use(st.topic)
		if err == nil {
			err = job.ScanRows(p.backend, prefix, state.Successor(prefix), func(key, value []byte) error {
				return write(p.r.partition, key[len(prefix):], append([]byte{}, value...))
			})
		}
		if err != nil {
			return fmt.Errorf("filling store %q: %w", st.Name, err)
		}
	}
	// Each has a key of its own, so that compaction spares the task's last entry.
	for scalar, value := range p.State.Scalars() {
		if name := b.names.clockName(scalar, p.r.partition); hasPart(stores, scalar) {
			b.producer.note(b.ledger.at, name, entry{}.reset().add(name, *value))
		}
	}
	return nil
}

// skip counts a record of output, and reports whether an earlier attempt has committed it.
func (b *backfiller) skip() bool {
	b.progress.Output++
	return b.behind()
}

func (b *backfiller) behind() bool { return b.resumes && b.progress.Output <= b.earlier.Output }

// A backfillOutput commits as it goes.
type backfillOutput struct {
	*output
	b *backfiller
}

// Put implements [task.Encoder].
func (o backfillOutput) Put(key, value []byte, m *task.Meta) error {
	b := o.b
	b.mu.Lock()
	defer b.mu.Unlock()
	if !o.DeadLetters {
		if err := b.use(o.Topic); err != nil {
			task.Abort(err)
		}
	}
	o.p.r.now = time.Now()
	if err := o.output.Put(key, value, m); err != nil || b.behind() {
		return err
	}
	if err := b.added(); err != nil {
		task.Abort(err)
	}
	return nil
}
