package restore

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/changelog"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A journal writes the changes of an active stage task to its changelogs.
type journal struct {
	state *State
	owner *app.Task
	task  *task.Task
	logs  []journalLog
}

type journalLog struct {
	*changelog.Encoder
	store uint64

	listed bool // its large rows are in the task's entry
}

// Journal has the changes to the stores of a stage written to its changelogs.
func (s *State) Journal(owner *app.Task, stage int, t *task.Task, producer *txn.Producer) {
	j := &journal{state: s, owner: owner, task: t}
	for _, c := range s.changelogs {
		if c.Stage != stage {
			continue
		}
		acknowledge := func(record *kgo.Record, err error) {
			if producer.Acknowledge(record, err); err == nil {
				c.next.Store(record.Offset + 1)
			}
		}
		j.logs = append(j.logs, journalLog{Encoder: producer.NewEncoder(s.manager.session.Context(), s.manager.Progress.Log, c.TopicPartition, c.Info, acknowledge), store: uint64(c.ID)})
		j.list(&j.logs[len(j.logs)-1])
	}
	t.State.SetJournal(j)
}

// list adds a log's large rows to the task's entry once it has any, as few logs do.
func (j *journal) list(log *journalLog) {
	if !log.listed && log.HasLarge() {
		log.listed = true
		j.owner.Fields.Track(progress.LargeRowsName(log.Partition), log.AppendLarge)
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
			j.task.Beat()
			j.owner.Produced, j.state.unsaved = true, j.state.unsaved+int64(len(key)+len(value))
			err := log.Write(key[n:], value, j.owner.Now)
			j.list(log)
			return err
		}
	}
	return errors.New("it has no changelog")
}
