package kafka

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A taskSnapshot is one task's share of a savepoint, whose blobs it has written.
type taskSnapshot struct {
	Barrier int64                        `json:"cut"`
	Failure string                       `json:"failure,omitempty"`
	Stores  map[string][]checkpoint.Blob `json:"stores,omitempty"`
	Scalars map[string]int64             `json:"scalars,omitempty"`
	Inputs  []checkpoint.Input           `json:"inputs,omitempty"`
}

func snapshotKey(id plan.TaskID) string { return "part/" + id.String() }

// exportBytes is the memory for sorting one task's rows.
const exportBytes = 8 << 20

// exportSnapshot fixes a quiesced task's state, and writes it in the background.
func (r *replica) exportSnapshot(b barrier) error {
	s := r.s
	recorded, err := progress.Document[plan.Metadata](s.progressLog, plan.MetadataKey)
	if err != nil {
		return err
	}
	snapshot := &taskSnapshot{Barrier: b.ID, Scalars: map[string]int64{}}
	for _, t := range r.tasks {
		for name, value := range t.State.Scalars() {
			snapshot.Scalars[name] = *value
		}
		for _, in := range t.inputs {
			if in.decoder != nil && (!in.global || s.FirstTask(t.stage) == r.TaskID) {
				snapshot.Inputs = append(snapshot.Inputs, in.export(recorded))
			}
		}
	}
	report := func() {
		s.mail.post(func() error {
			s.writeDocument(snapshotKey(r.TaskID), snapshot)
			return s.commit()
		})
	}
	if len(r.changelogs) == 0 {
		report()
		return nil
	}
	return r.save(func(m *checkpoint.Manifest) {
		var err error
		if snapshot.Stores, err = r.export(*m, b.Location); err != nil {
			snapshot.Failure = err.Error()
		}
		report()
	})
}

func (in *input) export(recorded *plan.Metadata) checkpoint.Input {
	saved := checkpoint.Input{
		Topic: in.Topic, TopicID: in.r.s.Topics[in.Topic].ID, Partition: in.Origin().Partition,
		Position: strconv.FormatInt(in.position(), 10), Watermark: in.decoder.Save(), Table: recorded.Tables[in.Topic],
	}
	if in.guard != nil {
		saved.Complete = in.guard.numbers()
	}
	return saved
}

func (r *replica) export(m checkpoint.Manifest, location string) (_ map[string][]checkpoint.Blob, err error) {
	s := r.s
	storage, release, err := checkpoint.OpenStorage(r.ctx, location, s.cfg.OpenBucket)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(s.work, "savepoint-"+r.String())
	defer func() { err = errors.Join(err, release(), os.RemoveAll(dir)) }()
	m.Stores = s.ExportedStores(r.TaskID)
	return job.ExportPart(r.ctx, storage, r.log, &m, backend.LSMConfig{Dir: dir, MemoryBytes: exportBytes, Logger: s.cfg.Logger})
}
