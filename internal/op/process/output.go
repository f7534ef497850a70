package process

import (
	"fmt"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// An Output sends each record downstream before Emit returns, as processors are promised.
type Output struct {
	p         *Processor
	out       *task.Outlet
	key       *types.Key
	keepsKeys bool
	record    task.Batch
}

// NewOutput adds an Output to p. If it keeps keys, a call may emit only those that it
// owns, and a record that came with none goes on with none.
func NewOutput(p *Processor, port *task.Port, keepsKeys bool) *Output {
	return &Output{p, p.Outlet(port), port.Key, keepsKeys, task.Batch{Meta: make([]task.Meta, 1)}}
}

// Emit sends a record on behalf of the call in progress.
func (o *Output) Emit(k, v types.Ptr, time int64, headers task.Headers) {
	p, m := o.p, &o.record.Meta[0]
	if !o.keepsKeys {
		o.key.MustNormalize(k)
	} else if !p.owns(k) {
		panic(fmt.Errorf("key %v was emitted to a keyed output by a call for other keys; make the output with NewOutput", o.key.Any(k)))
	}
	*m = *p.Meta
	if m.Time, m.Headers = time, headers; !o.keepsKeys || p.Scope != OneKey {
		m.Flags = 0
	}
	o.record.Keys.Base, o.record.Values.Base = k, v
	p.emitting = true
	o.out.Send(&o.record, task.Span(0, 1))
	p.emitting = false
}
