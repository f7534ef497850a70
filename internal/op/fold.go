package op

import "github.com/millrace-streams/millrace/internal/task"

// A Fold turns values into an accumulator, which it may change in place.
type Fold[K comparable, V, A any] struct {
	// First returns the accumulator of a key's first value.
	First func(K, V) A
	Add   func(K, A, V) A

	// Remove undoes Add, for the rows of a table. Merge combines two
	// accumulators into the first. Either may be nil.
	Remove func(K, A, V) A
	Merge  func(K, A, A) A

	// Clone copies an accumulator. It is nil if there is nothing to change in place.
	Clone func(A) A

	// Keep returns a value that outlasts the call that it was passed to. It is nil
	// if they all do.
	Keep func(V) V

	// Skips says, once the topology is complete, that a task goes on after a failure.
	Skips *bool

	undo *undoLog[K, V, A] // set by In
}

// Undoes reports whether what a failed call has changed must be taken back.
func (f *Fold[K, V, A]) Undoes() bool { return f.Clone != nil && *f.Skips }

// In returns the Fold for one task.
func (f *Fold[K, V, A]) In(o *task.Op) Fold[K, V, A] {
	own := *f
	if f.Undoes() {
		own.undo = newUndoLog[K](o, f.Clone, f.Keep)
	}
	return own
}

// Apply adds v to the accumulator of a key and slot, which may not be present yet.
// After a failure it returns the accumulator to store in place of acc.
func (f *Fold[K, V, A]) Apply(k K, at slot, acc A, present bool, v V) (A, error) {
	if present {
		return f.call(f.Add, k, at, acc, v)
	}
	return task.Try(f.First, k, v)
}

// call is Apply for Add or Remove.
func (f *Fold[K, V, A]) call(change func(K, A, V) A, k K, at slot, acc A, v V) (A, error) {
	if f.undo != nil {
		return f.undo.call(change, k, at, acc, v)
	}
	next, err := task.Try3(change, k, acc, v)
	if err != nil {
		return acc, err
	}
	return next, nil
}
