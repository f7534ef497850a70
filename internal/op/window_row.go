package op

import (
	"encoding/binary"
	"errors"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A window is the row of one key in one window.
type window[A any] struct {
	start, end       int64
	earliest, latest int64 // of its records
	count            int64 // of its records

	// value is absent before the first record, and after a discarding pane.
	value state.Maybe[A]

	// hidden marks a row of sliding windows that has no results of its own.
	hidden bool

	panes *paneState[A] // nil unless the window is triggered and has had a record
}

func emptyWindow[A any](start, end int64) window[A] {
	return window[A]{start: start, end: end, earliest: state.End, latest: state.MinTime}
}

// show passes w to the visitor of a store, if it has a value to show.
func show[K comparable, A any](k K, w *window[A], visit func(K, int64, int64, A)) {
	if w.value.Present && !w.hidden {
		visit(k, w.start, w.end, w.value.Value)
	}
}

// paneState is what a window remembers from one pane to the next.
type paneState[A any] struct {
	index int64 // of the next pane
	fresh int64 // records since the last
	alarm int64 // the wall-clock time at which a pane is due, or state.End

	// shown is the panes that the next one replaces: the last of this window, or
	// of each session that it has absorbed.
	shown []shownPane[A]

	// whole is the accumulator of all the records of a sliding window that discards.
	whole state.Maybe[A]
}

type shownPane[A any] struct {
	start, end, time int64
	index            int64
	timing           Timing
	value            A
}

// windowSchema returns the schema of rows that hold the accumulators of spec.
func windowSchema[S, K comparable, A any](spec *Spec[K, A], order typeinfo.Order[S]) state.Schema[S, window[A]] {
	return state.Schema[S, window[A]]{Name: spec.Name, Order: order, Codec: windowCodec[A]{spec.Codec}}
}

type windowCodec[A any] struct{ of codec.Codec[A] }

const (
	hiddenFlag = 1 << iota
	panesFlag
)

func (c windowCodec[A]) Append(dst []byte, w window[A]) ([]byte, error) {
	var flags int64
	if w.hidden {
		flags |= hiddenFlag
	}
	if w.panes != nil {
		flags |= panesFlag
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
		if dst, err = c.appendValue(dst, state.Just(s.value)); err != nil {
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

// appendValue writes four bytes of length, and then the value as a state.Maybe.
func (c windowCodec[A]) appendValue(dst []byte, v state.Maybe[A]) ([]byte, error) {
	at := len(dst)
	dst, err := state.MaybeCodec[A]{Of: c.of}.Append(append(dst, 0, 0, 0, 0), v)
	if err == nil {
		binary.BigEndian.PutUint32(dst[at:], uint32(len(dst)-at-4))
	}
	return dst, err
}

func (c windowCodec[A]) Decode(data []byte) (w window[A], err error) {
	r := windowReader[A]{rest: data, of: c.of}
	flags := r.number()
	w.start, w.hidden = r.number(), flags&hiddenFlag != 0
	w.end, w.earliest, w.latest = w.start+r.number(), w.start+r.number(), w.start+r.number()
	w.count, w.value = r.number(), r.value()
	if flags&panesFlag != 0 {
		w.panes = &paneState[A]{index: r.number(), fresh: r.number(), alarm: r.number()}
		for n := r.number(); n > 0 && r.err == nil; n-- {
			w.panes.shown = append(w.panes.shown, shownPane[A]{
				start: w.start + r.number(), end: w.start + r.number(), time: w.start + r.number(),
				index: r.number(), timing: Timing(r.number()), value: r.value().Value,
			})
		}
		w.panes.whole = r.value()
	}
	return w, r.err
}

// A windowReader reads the fields of a window, and keeps the first error.
type windowReader[A any] struct {
	rest []byte
	of   codec.Codec[A]
	err  error
}

var errShortWindow = errors.New("the window is cut short")

func (r *windowReader[A]) number() int64 {
	v, n := binary.Varint(r.rest)
	if n > 0 {
		r.rest = r.rest[n:]
	} else if r.err == nil {
		r.err = errShortWindow
	}
	return v
}

func (r *windowReader[A]) value() (v state.Maybe[A]) {
	if r.err != nil {
		return v
	}
	if len(r.rest) < 4 || uint64(binary.BigEndian.Uint32(r.rest)) > uint64(len(r.rest)-4) {
		r.err = errShortWindow
		return v
	}
	end := 4 + int(binary.BigEndian.Uint32(r.rest))
	v, r.err = state.MaybeCodec[A]{Of: r.of}.Decode(r.rest[4:end])
	r.rest = r.rest[end:]
	return v
}
