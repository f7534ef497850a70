package worker

import (
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/queue"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A shuffleWriter writes one stage task's packets to a repartition topic.
type shuffleWriter struct {
	from   *stageTask
	topic  string
	packer task.Packer
	pool   txn.RecordPool

	generation uint64 // of the group when the task became active

	// These are by partition.
	ends      []atomic.Int64   // the offset after the task's last chunk, or later
	positions []*progress.Cell // of the readers
}

// chunkBytes is the least room that a chunk may be given.
const chunkBytes = 128

// newShuffleWriter takes the ends of the topic, which cover all that the task's former owners wrote.
func (t *stageTask) newShuffleWriter(l plan.Link, ends map[admin.TopicPartition]int64) *shuffleWriter {
	s := t.r.env
	as, _ := s.Group.Current()
	w := &shuffleWriter{
		from: t, topic: l.Topic, generation: uint64(max(as.Generation, 0)), ends: make([]atomic.Int64, s.Plan.TaskCounts[l.To.ID]),
		packer: task.Packer{Format: l.Format, Limit: max(s.Plan.Topics[l.Topic].MaxRecord()-queue.ChunkKeyBytes, chunkBytes)},
	}
	for i, tp := range admin.Partitions(l.Topic, len(w.ends)) {
		w.ends[i].Store(ends[tp])
		w.positions = append(w.positions, s.Progress.Cell(progress.PositionName(tp)))
	}
	w.pool = s.Producer.OutputPool(func(r *kgo.Record, err error) {
		if s.Producer.Acknowledge(r, err); err == nil {
			w.ends[r.Partition].Store(r.Offset + 1)
		}
	})
	return w
}

// write empties a packet into chunks, each in as many parts as it takes.
func (w *shuffleWriter) write(to int, p *task.Packet) {
	r, tp, size := w.from.r, admin.TopicPartition{Topic: w.topic, Partition: int32(to)}, w.packer.Limit
	w.packer.Pack(w.from.Task, p, func(chunk []byte) {
		key := queue.ChunkKey{Sender: uint64(r.Partition), Generation: w.generation, Parts: uint64((len(chunk) + size - 1) / size)}
		var scratch [queue.ChunkKeyBytes]byte
		for part := range slices.Chunk(chunk, size) {
			w.pool.Send(r.env.Session.Context(), w.pool.Record(tp, key.Append(scratch[:0]), part, r.Now))
			key.Part++
		}
	})
}

// appendUnread appends each partition whose reader is not known to have had all the task's
// chunks, and the offset after them. The producer must have been flushed.
func (w *shuffleWriter) appendUnread(dst []int64) []int64 {
	w.from.r.env.Progress.View(func() {
		for partition, position := range w.positions {
			if end := w.ends[partition].Load(); position.Position() < end {
				dst = append(dst, int64(partition), end)
			}
		}
	})
	return dst
}
