package state

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// A Fault is the panic by which a store or a task reports that it cannot go on. They
// fail only when the job must stop, so the task recovers it once instead of every
// operator checking every call.
type Fault struct{ Err error }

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

// traced puts the stack of a panic that stops the job in its text.
func traced(err error) error {
	p, _ := errors.AsType[*Panic](err)
	return fmt.Errorf("%s\n\n%s", p.Error(), p.Stack)
}

// Try calls a user's function, and returns its [Panic]. A [Fault] of the engine beneath
// that function goes on unwinding. Every call of a user's code is inside a Try, and no
// half-made change of the engine's is, so a panic never leaves one behind.
func Try(call func()) (err error) {
	done := false
	defer func() {
		if !done {
			err = caught(recover())
		}
	}()
	call()
	done = true
	return nil
}

func caught(recovered any) *Panic {
	switch r := recovered.(type) {
	case Fault:
		panic(r)
	case *Panic:
		return r
	}
	return &Panic{Value: recovered, Stack: string(debug.Stack())}
}

// Recover turns a [Fault] into an error, when deferred. It does the same with
// any other panic, so that the process lives.
func Recover(err *error) {
	switch r := recover().(type) {
	case nil:
	case Fault:
		*err = r.Err
	default:
		*err = traced(caught(r))
	}
}
