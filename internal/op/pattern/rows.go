package pattern

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// An event is a record that has been taken. A key's are numbered in order.
type event struct {
	task.Held
	links []link
}

// A ref is the place of a link.
type ref struct {
	event int64
	link  int32
}

var noLink = ref{event: -1}

// A link is an event's place in a partial match, and in all that grow from that.
type link struct {
	previous ref
	stretch
}

// A stretch is the events that one step has taken so far. It spares a condition a walk
// through them.
type stretch struct {
	step, count int32
	first       int64 // event
	before      ref   // the last link of the step before
}

// A partial is a partial match, or a match that waits for those which began before it.
type partial struct {
	start, began int64 // the number and time of its first event
	last         ref
	stretch

	open    set  // the steps that may take another event, and the end if that is yet to come
	fresh   bool // no record has come since its last, and some step cares
	matched bool // it is a match itself, and is kept to make longer ones
}

// A progress is the row of a key that has partial matches or a timer.
type progress struct {
	// These are in the order of their starts.
	partials, waiting []partial

	oldest, next int64 // no event has a number outside [oldest, next)
	credit       int64 // the links that may be added before the next sweep
	timer        bool

	// interests covers those of the partials if known. It is not saved.
	interests set
	known     bool
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

func flag(on bool) int64 {
	if on {
		return 1
	}
	return 0
}

func (s *stretch) append(dst []byte, r ref) []byte {
	return appendNumbers(dst, r.event, int64(r.link), int64(s.step), int64(s.count), s.first, s.before.event, int64(s.before.link))
}

// A reader takes varints off a row.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) number() int64 {
	v, n := binary.Varint(r.rest)
	if n <= 0 {
		r.err = errShort
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

var errShort = errors.New("it is cut short")

// length returns that of a list, whose items take at least a byte each.
func (r *reader) length() int {
	n := r.number()
	if n < 0 || n > int64(len(r.rest)) {
		r.err = errShort
		return 0
	}
	return int(n)
}

func (r *reader) ref() ref { return ref{r.number(), int32(r.number())} }

func (r *reader) stretch() stretch {
	return stretch{int32(r.number()), int32(r.number()), r.number(), r.ref()}
}

func eventRows(schema state.Schema) state.Rows[event] {
	held := task.HeldRows(schema, state.TimeOrder, false)
	return state.Rows[event]{Name: held.Name, Order: held.Order, Codec: eventCodec{held.Codec}, Weigh: func(e *event) int {
		return held.Weigh(&e.Held) + cap(e.links)*int(unsafe.Sizeof(link{}))
	}}
}

type eventCodec struct{ record codec.Codec[task.Held] }

func (c eventCodec) Append(dst []byte, e event) ([]byte, error) {
	dst = appendNumbers(dst, int64(len(e.links)))
	for i := range e.links {
		dst = e.links[i].append(dst, e.links[i].previous)
	}
	return c.record.Append(dst, e.Held)
}

func (c eventCodec) Decode(data []byte) (e event, err error) {
	r := reader{rest: data}
	e.links = make([]link, r.length())
	for i := range e.links {
		e.links[i] = link{r.ref(), r.stretch()}
	}
	if r.err != nil {
		return e, r.err
	}
	e.Held, err = c.record.Decode(r.rest)
	return e, err
}

type progressCodec struct{}

func (progressCodec) Append(dst []byte, p progress) ([]byte, error) {
	dst = appendNumbers(dst, p.oldest, p.next, p.credit, flag(p.timer))
	for _, list := range [...][]partial{p.partials, p.waiting} {
		dst = appendNumbers(dst, int64(len(list)))
		for i := range list {
			m := &list[i]
			dst = m.append(appendNumbers(dst, m.start, m.began, int64(m.open), flag(m.fresh)|flag(m.matched)<<1), m.last)
		}
	}
	return dst, nil
}

func (progressCodec) Decode(data []byte) (progress, error) {
	r := reader{rest: data}
	p := progress{oldest: r.number(), next: r.number(), credit: r.number(), timer: r.number() != 0}
	for _, list := range [...]*[]partial{&p.partials, &p.waiting} {
		*list = make([]partial, r.length())
		for i := range *list {
			m := &(*list)[i]
			m.start, m.began, m.open = r.number(), r.number(), set(r.number())
			flags := r.number()
			m.fresh, m.matched, m.last, m.stretch = flags&1 != 0, flags&2 != 0, r.ref(), r.stretch()
		}
	}
	return p, r.err
}
