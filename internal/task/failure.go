package task

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
)

// A Policy deals with a record that has failed, and returns an error to stop.
type Policy func(t *Task, f Failure) error

// A Failure is a record that an operator could not process.
type Failure struct {
	Cause    error
	Operator string
	Place    string // the record's origin in words
	Origin   Origin
	Meta     Meta

	// Encode returns the record's key and value as bytes: the row as it was read,
	// or, once that has been left behind, the record encoded again.
	Encode func() (key, value string)
}

// Fail sends a record to the failure policy. It returns if the task is to go on.
func Fail[K comparable, V any](o *Op, cause error, k K, v V, m *Meta) {
	Report(o.Task, o.Label, cause, m, func() (string, string) { return Encode(k), Encode(v) })
}

// Report is Fail for a runtime, which has no Op and may have no key.
func Report(t *Task, operator string, cause error, m *Meta, encode func() (key, value string)) {
	if errors.Is(cause, codec.ErrUnavailable) {
		Abort(fmt.Errorf("millrace: %s: %w\n\tin %s; nothing committed is lost, and the next run goes on from there", t.place(m), cause, operator))
	}
	t.Counts.Failed++
	f := Failure{Cause: cause, Operator: operator, Place: t.place(m), Origin: t.Origins[m.Origin], Meta: *m, Encode: encode}
	f.Meta.Flags = 0 // A dead letter has a key of its own.
	if m.Time == NoTime {
		f.Meta.Time = t.Now
	}
	if t.Original != nil {
		if key, value, ok := t.Original(m); ok {
			f.Encode = func() (string, string) { return key, value }
		}
	}
	if t.raw != nil && m.Origin != 0 {
		if raw := t.raw(int(m.row)); raw != "" {
			f.Encode = func() (string, string) { return "", raw }
		}
	}
	if err := t.policy(t, f); err != nil {
		Abort(err)
	}
}

// Detach says that the records that follow do not come from the source row in
// hand, as when an operator emits ones that it had kept.
func (t *Task) Detach() (restore func()) {
	raw := t.raw
	t.raw = nil
	return func() { t.raw = raw }
}

// Encode returns v as a topic would hold it, or failing that as text.
func Encode[T any](v T) string {
	if c, err := codec.Default[T](); err == nil {
		if data, err := c.Append(nil, v); err == nil {
			return string(data)
		}
	}
	return fmt.Sprintf("%+v", v)
}

func (t *Task) place(m *Meta) string {
	origin, ok := t.Origins[m.Origin]
	switch {
	case !ok:
		return "a record at " + UTC(m.Time).Format(time.RFC3339Nano)
	case origin.Locate != nil:
		return fmt.Sprintf("input %q, %s", origin.Topic, origin.Locate(m.Offset))
	}
	return fmt.Sprintf("input %q, partition %s, offset %d", origin.Topic, origin.Partition, m.Offset)
}

// A Panic is the panic of a user's function.
type Panic struct {
	Value any
	Stack string
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

// Unwrap returns the panic's value if that is an error.
func (p *Panic) Unwrap() error {
	err, _ := p.Value.(error)
	return err
}

// Caught turns what a deferred function recovered from a user's function into
// an error. A fault of the engine beneath that function goes on unwinding.
func Caught(recovered any) error {
	if fault, ok := recovered.(state.Fault); ok {
		panic(fault)
	}
	if caught, ok := recovered.(*Panic); ok {
		return caught
	}
	return &Panic{Value: recovered, Stack: string(debug.Stack())}
}

// Try calls a user's function and returns its panic as an error. Guarding each
// call, and not each batch, means that a panic never unwinds an operator in the
// middle of a change, and that the record's other consumers still get it.
func Try[A, B, R any](f func(A, B) R, a A, b B) (r R, err error) {
	done := false
	defer func() {
		if !done {
			err = Caught(recover())
		}
	}()
	r = f(a, b)
	done = true
	return r, nil
}

// Try3 is [Try] for three arguments.
func Try3[A, B, C, R any](f func(A, B, C) R, a A, b B, c C) (r R, err error) {
	done := false
	defer func() {
		if !done {
			err = Caught(recover())
		}
	}()
	r = f(a, b, c)
	done = true
	return r, nil
}

// A Cursor is a [BatchFunc]'s place in its records, and whether it is in a user's function.
type Cursor struct {
	At      int
	Calling bool
}

// RecoverBatch is deferred by a [BatchFunc]. It turns a panic in any of its calls into an
// error, as [Try] does for one call. It sets n past the record whose call panicked.
func RecoverBatch[K comparable, V any](o *Op, records []Record[K, V], c *Cursor, n *int) {
	if *n = c.At; !c.Calling {
		return
	}
	err, r := Caught(recover()), &records[c.At]
	*n++
	Fail(o, err, r.Key, r.Value, &r.Meta)
}

// ErrTooLarge is wrapped by the error of an output that a record does not fit in.
var ErrTooLarge = errors.New("it is too large")

// RefuseDeadLetter is how an output says that it cannot take the current dead letter.
func (t *Task) RefuseDeadLetter(cause error) { t.deadLetterRefusal = cause }

// DeadLetterRefusal returns why the last dead letter was not written, or nil.
func (t *Task) DeadLetterRefusal() (cause error) {
	cause, t.deadLetterRefusal = t.deadLetterRefusal, nil
	return cause
}

// Place describes where a record was read, for a log.
func (t *Task) Place(m *Meta) string { return t.place(m) }
