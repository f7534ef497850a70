package kafka

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
)

// A savedPart is one task's share of a savepoint, whose blobs it has written.
type savedPart struct {
	Cut     int64                        `json:"cut"`
	Failure string                       `json:"failure,omitempty"`
	Stores  map[string][]checkpoint.Blob `json:"stores,omitempty"`
	Scalars map[string]int64             `json:"scalars,omitempty"`
	Inputs  []checkpoint.Input           `json:"inputs,omitempty"`
}

func partKey(at slot) string { return "part/" + at.String() }

// exported returns the stores that a task saves: of a global table, only the first copy.
func (l *layout) exported(at slot) (stores []checkpoint.Store) {
	for _, s := range at.savedStores() {
		first := slices.IndexFunc(l.slots, func(other slot) bool {
			return slices.ContainsFunc(other.stores, func(st store) bool { return st.Name == s.Name })
		})
		if !state.IsReplica(s.Name) || first == at.number && !slices.ContainsFunc(stores, func(t checkpoint.Store) bool { return t.Name == s.Name }) {
			stores = append(stores, s)
		}
	}
	return stores
}

// exportBytes is the memory for sorting one task's rows.
const exportBytes = 8 << 20

// savePart fixes a frozen task's part, and writes it in the background.
func (r *replica) savePart(c cut) error {
	s := r.s
	recorded, err := document[catalog](s.ledger, catalogKey)
	if err != nil {
		return err
	}
	part := &savedPart{Cut: c.ID, Scalars: map[string]int64{}}
	for _, p := range r.parts {
		for name, value := range p.State.Scalars() {
			part.Scalars[name] = *value
		}
		for _, in := range p.inputs {
			if in.decoder != nil && (!in.global || s.first(p.stage) == r.slot) {
				part.Inputs = append(part.Inputs, in.export(recorded))
			}
		}
	}
	report := func() {
		s.mail.post(func() error {
			s.writeDocument(partKey(r.slot), part)
			return s.commit()
		})
	}
	if len(r.changelogs) == 0 {
		report()
		return nil
	}
	return r.save(func(m *checkpoint.Manifest) {
		var err error
		if part.Stores, err = r.export(*m, c.Location); err != nil {
			part.Failure = err.Error()
		}
		report()
	})
}

func (in *input) export(recorded *catalog) checkpoint.Input {
	saved := checkpoint.Input{
		Topic: in.topic, TopicID: in.r.s.topics[in.topic].id, Partition: in.place.origin().Partition,
		Position: strconv.FormatInt(in.position(), 10), Watermark: in.decoder.Save(), Table: recorded.Tables[in.topic],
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
	m.Stores = s.exported(r.slot)
	return job.ExportPart(r.ctx, storage, r.log, &m, backend.LSMConfig{Dir: dir, MemoryBytes: exportBytes, Logger: s.cfg.Logger})
}
