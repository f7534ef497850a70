package state

import (
	"cmp"

	"github.com/millrace-streams/millrace/internal/types"
)

// A SortKey places a row among others: by time, then by a number, and then by a user's
// key. A store's [Order] says which of them it has, and the rest are zero.
//
// A store copies the Key that it is given, and never changes one that it has returned.
type SortKey struct {
	Time, Seq int64
	Key       types.Ptr
}

// ByTime returns the SortKey that is only a time.
func ByTime(time int64) SortKey { return SortKey{Time: time} }

// ByKey returns the SortKey that is only a key.
func ByKey(k types.Ptr) SortKey { return SortKey{Key: k} }

// An Order says which parts of a [SortKey] a store has. They are encoded in that order,
// and the numbers as a [types.Key] would be.
type Order struct {
	Time, Seq bool
	Key       *types.Key

	// SeqLast puts the key before the number.
	SeqLast bool
}

// TimeOrder is that of rows which have only a time.
var TimeOrder = Order{Time: true}

func (o *Order) compare(a, b *SortKey) int {
	switch {
	case a.Time < b.Time:
		return -1
	case a.Time > b.Time:
		return 1
	}
	return o.breakTie(a, b)
}

func (o *Order) breakTie(a, b *SortKey) int {
	bySeq := cmp.Compare(a.Seq, b.Seq)
	if o.Key == nil || a.Key == b.Key || bySeq != 0 && !o.SeqLast {
		return bySeq
	}
	if byKey := o.Key.Compare(a.Key, b.Key); byKey != 0 {
		return byKey
	}
	return bySeq
}

func (o *Order) append(dst []byte, s SortKey) []byte {
	if o.Time {
		dst = AppendTime(dst, s.Time)
	}
	if o.Seq && !o.SeqLast {
		dst = AppendTime(dst, s.Seq)
	}
	if o.Key != nil {
		dst = o.Key.Append(dst, s.Key)
	}
	if o.Seq && o.SeqLast {
		dst = AppendTime(dst, s.Seq)
	}
	return dst
}

func (o *Order) decode(src []byte) (s SortKey, rest []byte, err error) {
	if rest = src; o.Time {
		s.Time, rest, err = DecodeTime(rest)
	}
	if err == nil && o.Seq && !o.SeqLast {
		s.Seq, rest, err = DecodeTime(rest)
	}
	if err == nil && o.Key != nil {
		s.Key = o.Key.New()
		rest, err = o.Key.Decode(rest, s.Key)
	}
	if err == nil && o.Seq && o.SeqLast {
		s.Seq, rest, err = DecodeTime(rest)
	}
	return s, rest, err
}

// describe words a SortKey for an error.
func (o *Order) describe(s SortKey) any {
	if o.Key != nil {
		return o.Key.Any(s.Key)
	}
	return s.Time
}

// A Bound is one end of a [Range]. The zero Bound is no limit.
type Bound struct {
	SortKey
	Set, Excluded bool
}

// At returns the Bound that includes s.
func At(s SortKey) Bound { return Bound{SortKey: s, Set: true} }

// Past returns the Bound that excludes s.
func Past(s SortKey) Bound { return Bound{SortKey: s, Set: true, Excluded: true} }

// AtTime is [At] for a time alone.
func AtTime(time int64) Bound { return At(ByTime(time)) }

// PastTime is [Past] for a time alone.
func PastTime(time int64) Bound { return Past(ByTime(time)) }

// AtKey is [At] for a key alone.
func AtKey(k types.Ptr) Bound { return At(ByKey(k)) }

// PastKey is [Past] for a key alone.
func PastKey(k types.Ptr) Bound { return Past(ByKey(k)) }

// A Range is the rows from Low to High, in ascending order unless Reverse.
type Range struct {
	Low, High Bound
	Reverse   bool
}

// Between returns the Range of the times [from, to).
func Between(from, to int64) Range { return Range{Low: AtTime(from), High: PastTime(to)} }

// from returns the Range that starts at b and has no other end.
func from(b Bound, reverse bool) Range {
	if reverse {
		return Range{High: b, Reverse: true}
	}
	return Range{Low: b}
}

// ends returns the bounds in the order that a scan meets them.
func (r *Range) ends() (start, stop *Bound) {
	if r.Reverse {
		return &r.High, &r.Low
	}
	return &r.Low, &r.High
}

// reaches reports whether a scan of r that has come to s has yet to end.
func (r *Range) reaches(o *Order, s SortKey) bool {
	_, stop := r.ends()
	if !stop.Set {
		return true
	}
	c := o.compare(&s, &stop.SortKey)
	return c != 0 && (c > 0) == r.Reverse || c == 0 && !stop.Excluded
}

// startsBy reports whether a scan of r meets every row that a seek from b could.
func (r *Range) startsBy(o *Order, b Bound) bool {
	start, _ := r.ends()
	if !start.Set || !b.Set {
		return !start.Set
	}
	c := o.compare(&b.SortKey, &start.SortKey)
	return c != 0 && (c < 0) == r.Reverse || c == 0 && (b.Excluded || !start.Excluded)
}

// walk visits a Range by seeking each row from the one before, so the loop's
// body is free to change the store.
func walk[R any](r Range, o *Order, seek func(from Bound, reverse bool) (SortKey, R, bool), yield func(SortKey, R) bool) {
	start, _ := r.ends()
	for from := *start; ; {
		s, row, ok := seek(from, r.Reverse)
		if !ok || !r.reaches(o, s) || !yield(s, row) {
			return
		}
		from = Past(s)
	}
}
