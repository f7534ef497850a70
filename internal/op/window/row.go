package window

import (
	"cmp"
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A window is the row of one key in one window. Its values are boxes, which a copy of
// the row shares, and which records change in place.
type window struct {
	start, end       int64
	earliest, latest int64 // of its records
	count            int64 // of its records

	// value is nil before the first record, and after a discarding pane.
	value types.Ptr

	// hidden marks a row of sliding windows that has no results of its own.
	hidden bool

	// sealed marks a dynamic session that takes no more records, since another has grown over it.
	sealed bool

	panes *paneState // nil unless the window is triggered and has had a record
}

func emptyWindow(start, end int64) window {
	return window{start: start, end: end, earliest: state.End, latest: state.MinTime}
}

// show passes w to the visitor of a store, if it has a value to show.
func show(k types.Ptr, w *window, visit visitor) {
	if w.value != nil && !w.hidden {
		visit(k, w.start, w.end, w.value)
	}
}

// paneState is what a window remembers from one pane to the next.
type paneState struct {
	index int64 // of the next pane
	fresh int64 // records since the last
	alarm int64 // the wall-clock time at which a pane is due, or state.End

	// shown is the panes that the next one replaces: the last of this window, or
	// of each session that it has absorbed.
	shown []shownPane

	// whole is the accumulator of all the records of a sliding or cumulating window that discards.
	whole types.Ptr
}

type shownPane struct {
	start, end, time int64
	index            int64
	timing           Timing
	value            types.Ptr
}

var windowType = types.Of[window]()

// windowRows returns the rows, by place, of a Series of windows.
func (w *operator) windowRows(suffix string) state.Rows[window] {
	c := windowCodec{state.OptionalCodec{Of: w.Spec.BoxCodec()}}
	return state.Rows[window]{Name: w.Spec.Name + suffix, Order: state.TimeOrder, Codec: c, Weigh: c.weigh}
}

// windowSegments adds Segments whose values are windows.
func (w *operator) windowSegments() *state.Segments {
	rows := w.windowRows("")
	return state.NewSegments(w.op.State, state.Schema{
		Name: rows.Name, Key: w.Spec.Key, Value: windowType, Codec: coding.Erase[window](rows.Codec),
		Weigh: func(p types.Ptr) int { return rows.Weigh(types.As[window](p)) },
	}, w.describe())
}

type windowCodec struct{ of state.OptionalCodec }

func (c windowCodec) weigh(w *window) int {
	acc := c.of.Of.Type
	bytes := acc.WeighBox(w.value)
	if p := w.panes; p != nil {
		bytes += int(unsafe.Sizeof(*p)) + acc.WeighBox(p.whole)
		for _, s := range p.shown {
			bytes += int(unsafe.Sizeof(s)) + acc.WeighBox(s.value)
		}
	}
	return bytes
}

const (
	hiddenFlag = 1 << iota
	panesFlag
	sealedFlag
)

func (c windowCodec) Append(dst []byte, w window) ([]byte, error) {
	var flags int64
	if w.hidden {
		flags |= hiddenFlag
	}
	if w.panes != nil {
		flags |= panesFlag
	}
	if w.sealed {
		flags |= sealedFlag
	}
	dst = appendNumbers(dst, flags, w.start, w.end-w.start, w.earliest-w.start, w.latest-w.start, w.count)
	dst, err := c.appendValue(dst, w.value)
	if err != nil || w.panes == nil {
		return dst, err
	}
	p := w.panes
	dst = appendNumbers(dst, p.index, p.fresh, p.alarm, int64(len(p.shown)))
	for _, s := range p.shown {
		dst = appendNumbers(dst, s.start-w.start, s.end-w.start, s.time-w.start, s.index, int64(s.timing))
		if dst, err = c.appendValue(dst, s.value); err != nil {
			return dst, err
		}
	}
	return c.appendValue(dst, p.whole)
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

// appendValue writes four bytes of length, and then the value if there is one.
func (c windowCodec) appendValue(dst []byte, v types.Ptr) ([]byte, error) {
	at := len(dst)
	dst, err := c.of.Append(append(dst, 0, 0, 0, 0), v)
	if err == nil {
		binary.BigEndian.PutUint32(dst[at:], uint32(len(dst)-at-4))
	}
	return dst, err
}

func (c windowCodec) Decode(data []byte) (w window, err error) {
	r := windowReader{rest: data, of: c.of}
	flags := r.number()
	w.start, w.hidden, w.sealed = r.number(), flags&hiddenFlag != 0, flags&sealedFlag != 0
	w.end, w.earliest, w.latest = w.start+r.number(), w.start+r.number(), w.start+r.number()
	w.count, w.value = r.number(), r.value()
	if flags&panesFlag != 0 {
		w.panes = &paneState{index: r.number(), fresh: r.number(), alarm: r.number()}
		for n := r.number(); n > 0 && r.err == nil; n-- {
			w.panes.shown = append(w.panes.shown, shownPane{
				start: w.start + r.number(), end: w.start + r.number(), time: w.start + r.number(),
				index: r.number(), timing: Timing(r.number()), value: cmp.Or(r.value(), c.of.Of.Type.Zero()),
			})
		}
		w.panes.whole = r.value()
	}
	return w, r.err
}

// A windowReader reads the fields of a window, and keeps the first error.
type windowReader struct {
	rest []byte
	of   state.OptionalCodec
	err  error
}

var errShortWindow = errors.New("the window is cut short")

func (r *windowReader) number() int64 {
	v, n := binary.Varint(r.rest)
	if n > 0 {
		r.rest = r.rest[n:]
	} else if r.err == nil {
		r.err = errShortWindow
	}
	return v
}

func (r *windowReader) value() (v types.Ptr) {
	if r.err != nil {
		return v
	}
	if len(r.rest) < 4 || uint64(binary.BigEndian.Uint32(r.rest)) > uint64(len(r.rest)-4) {
		r.err = errShortWindow
		return v
	}
	end := 4 + int(binary.BigEndian.Uint32(r.rest))
	v, r.err = r.of.Decode(r.rest[4:end])
	r.rest = r.rest[end:]
	return v
}
