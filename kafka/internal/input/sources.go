package input

import "github.com/millrace-streams/millrace/internal/task"

// This file reads the inputs of a stage that are bound to sources. If it also has Kafka
// topics, it takes them all in time order.

// paused is false while a commit waits for the stage to finish a transaction.
func (r *Reader) paused() bool { return r.task.Paused() && (r.sources == nil || !r.sources.Seeking()) }

// loadSources reports whether the stage can read, given what its Kafka topics allow.
func (r *Reader) loadSources(readable, blocked bool) bool {
	r.sources.Poll()
	has := r.sources.Readable()
	if r.sources.Hurried() {
		return has
	}
	return !blocked && (has || readable && !r.sources.Blocks())
}

// mergeSources is merge for a stage with sources. It stops after about a batch.
func (r *Reader) mergeSources() {
	for began := r.task.Counts.Read; r.task.Counts.Read-began < task.BatchSize; {
		before := r.task.Counts.Read
		more := r.pushEarliest()
		if n := int(r.task.Counts.Read - before); !r.took(n) || n == 0 || !more {
			return
		}
	}
}

// pushEarliest pushes some records, and reports false if a Kafka topic then needs loading.
func (r *Reader) pushEarliest() bool {
	sources := r.sources
	sources.EndBatch()
	has := sources.Readable()
	first, earliest, through := r.earliest()
	switch {
	case sources.Hurried():
		sources.Read()
		return sources.Hurried()
	case first == nil:
		sources.Read()
		return true
	case sources.Blocks() || r.paused():
		return false
	case has:
		time, table := sources.Next()
		winsTies := table && !r.stage.Input(first.Topic).Table
		switch {
		case winsTies && time <= earliest:
			sources.ReadThrough(earliest)
			return true
		case time < earliest:
			sources.ReadThrough(earliest - 1)
			return true
		case winsTies:
			time--
		}
		through = min(through, time)
	}
	r.set.owner.Dirty = true
	first.decoder.PushThrough(through)
	_, _, more := first.decoder.Next()
	return more
}
