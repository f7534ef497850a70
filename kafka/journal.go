package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/changelog"
)

// A journal writes the changes of an active stage task to its changelogs.
type journal struct {
	task *stageTask
	logs []journalLog
}

type journalLog struct {
	*changelog.Encoder
	store uint64

	listed bool // its large rows are in the task's entry
}

func (r *replica) newJournal(t *stageTask) *journal {
	j := &journal{task: t}
	for _, c := range r.changelogs {
		if c.Stage != t.stage.ID {
			continue
		}
		acknowledge := func(record *kgo.Record, err error) {
			if r.s.producer.Acknowledge(record, err); err == nil {
				c.next.Store(record.Offset + 1)
			}
		}
		j.logs = append(j.logs, journalLog{Encoder: r.s.newEncoder(r.s.ctx, c.TopicPartition, c.format, acknowledge), store: uint64(c.ID)})
		j.list(&j.logs[len(j.logs)-1])
	}
	return j
}

// list adds a log's large rows to the task's entry once it has any, as few logs do.
func (j *journal) list(log *journalLog) {
	if !log.listed && log.HasLarge() {
		log.listed = true
		j.task.r.track(largeRowsName(log.Partition), log.AppendLarge)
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
			r := j.task.r
			j.task.Beat()
			r.produced, r.unsaved = true, r.unsaved+int64(len(key)+len(value))
			err := log.Write(key[n:], value, r.now)
			j.list(log)
			return err
		}
	}
	return errors.New("it has no changelog")
}

// newEncoder returns an encoder whose records go into the open transaction.
func (s *session) newEncoder(ctx context.Context, tp admin.TopicPartition, format changelog.Format, acknowledge func(*kgo.Record, error)) *changelog.Encoder {
	pool := s.producer.ChangelogPool(acknowledge)
	return changelog.NewEncoder(tp, s.Topics[tp.Topic], format, s.progressLog.Get(largeRowsName(tp)), func(key, value []byte, timestamp time.Time, headers []kgo.RecordHeader) {
		r := pool.Record(tp, key, value, timestamp)
		r.Headers = headers
		pool.Send(ctx, r)
	})
}

func largeRowsName(tp admin.TopicPartition) string { return "large/" + tp.String() }
