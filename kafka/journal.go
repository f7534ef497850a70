package kafka

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A journal writes the changes of an active part to its changelogs.
type journal struct {
	p    *part
	logs []journalLog
}

type journalLog struct {
	*changelogWriter
	store uint64

	listed bool // its large rows are in the task's entry
}

func (r *replica) newJournal(p *part) *journal {
	j := &journal{p: p}
	for _, c := range r.changelogs {
		if c.stage != p.stage.ID {
			continue
		}
		acknowledge := func(record *kgo.Record, err error) {
			if r.s.producer.acknowledge(record, err); err == nil {
				c.next.Store(record.Offset + 1)
			}
		}
		j.logs = append(j.logs, journalLog{changelogWriter: r.s.newChangelogWriter(c.place, c.keys, acknowledge), store: uint64(c.ID)})
		j.list(&j.logs[len(j.logs)-1])
	}
	return j
}

// list adds a log's large rows to the task's entry once it has any, as few logs do.
func (j *journal) list(log *journalLog) {
	if !log.listed && len(log.large) > 0 {
		log.listed = true
		j.p.r.keep(largeRowsName(log.at), log.saveLarge)
	}
}

func (j *journal) Set(key, value []byte) error {
	if value == nil {
		value = []byte{}
	}
	return j.write(key, value)
}

func (j *journal) Delete(key []byte) error { return j.write(key, nil) }

func (j *journal) write(key, value []byte) error {
	id, n := binary.Uvarint(key)
	for i := range j.logs {
		if log := &j.logs[i]; log.store == id {
			r := j.p.r
			j.p.Beat()
			r.produced, r.unsaved = true, r.unsaved+int64(len(key)+len(value))
			err := log.write(r.s.ctx, key[n:], value, r.now)
			j.list(log)
			return err
		}
	}
	return errors.New("it has no changelog")
}
