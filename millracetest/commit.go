package millracetest

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// Commit flushes the record cache and takes a checkpoint.
func (d *Driver) Commit() {
	d.tb.Helper()
	d.runAll(func(t *job.Task) { t.Drain() })
	var snapshots []job.Snapshot
	for _, t := range d.job.Tasks() {
		s, err := t.Snapshot()
		d.check(err)
		snapshots = append(snapshots, s)
	}
	ctx := context.Background()
	m, err := d.job.Store(ctx, snapshots)
	d.check(err)
	m.ID = d.saved.ID + 1
	for _, topic := range slices.Sorted(maps.Keys(d.inputPartitions)) {
		for p, f := range d.inputPartitions[topic] {
			watermark, err := f.save()
			d.check(err)
			m.Inputs = append(m.Inputs, checkpoint.Input{
				Topic: topic, Partition: strconv.Itoa(p), Skip: f.sent, Done: f.ended, Watermark: watermark,
			})
		}
	}
	d.check(d.log.Publish(ctx, m))
	d.check(d.log.Prune(ctx, 1))
	d.saved = m
	for _, records := range d.outputs {
		for i := range records {
			records[i].committed = true
		}
	}
}

// Restart commits, stops, and starts again from the checkpoint.
func (d *Driver) Restart() {
	d.tb.Helper()
	d.Upgrade(d.topology)
}

// Upgrade is like [Driver.Restart], but starts an edited topology. If that is
// refused, [Driver.Crash] goes on with the old one.
func (d *Driver) Upgrade(topology *millrace.Topology) {
	d.tb.Helper()
	d.Commit()
	old := d.topology
	defer func() {
		if d.job == nil {
			d.topology = old
		}
	}()
	d.topology = topology
	d.Crash()
}

// Rescale is like [Driver.Restart], but goes through a savepoint to another
// partition count and backend.
func (d *Driver) Rescale(partitions int, to millrace.Backend) {
	d.tb.Helper()
	storage := checkpoint.InMemory()
	d.export(storage)
	d.startFrom(storage)
	d.cfg.Partitions, d.cfg.Backend = partitions, to
	d.Crash()
}

// Savepoint commits, and writes a savepoint to a directory.
func (d *Driver) Savepoint(dir string) {
	d.tb.Helper()
	d.export(checkpoint.Dir(dir))
}

func (d *Driver) export(to checkpoint.Storage) {
	d.tb.Helper()
	d.Commit()
	w, err := job.NewSavepoint(context.Background(), to)
	d.check(err)
	d.check(w.Export(context.Background(), d.log, d.saved, backend.LSMConfig{}))
}

func (d *Driver) startFrom(savepoint checkpoint.Storage) {
	d.tb.Helper()
	var err error
	d.savedIn, d.saved, err = job.OpenSavepoint(context.Background(), savepoint)
	d.check(err)
}

// Crash starts again from the last Commit. The records sent since then are
// forgotten, as is their output if it has not been taken yet.
func (d *Driver) Crash() {
	d.tb.Helper()
	d.err = nil
	d.check(d.close())
	for topic, records := range d.outputs {
		n := 0
		for n < len(records) && records[n].committed {
			n++
		}
		d.outputs[topic] = records[:n]
	}
	d.start()
}
