// Package model computes what a topology must produce, from whole inputs held in
// slices. It imports nothing of the engine, and has no notion of tasks, batches
// or the order in which partitions are read.
package model

import (
	"math"
	"math/bits"
	"slices"
)

// None is the watermark of a partition's first record. It is also that of a
// record that an operator makes, which must never be late.
const None = math.MinInt64

// A Record is an event, or a version of a table's row.
type Record struct {
	Key, Value, Time int64

	// Watermark is that of the record's source partition just before it.
	Watermark int64

	Deleted bool
}

// Late reports whether the record is below its watermark.
func (r Record) Late() bool { return r.Time < r.Watermark }

// A Partition gives the records of one source partition their watermarks.
type Partition struct {
	// Delay is how far the watermark trails the highest time. If OnTime is not
	// zero, it is the limit of a delay that keeps that share of records on time.
	// The model never forgets a record, so it holds for a few thousand.
	Delay  int64
	OnTime float64

	Records []Record

	highest, watermark int64
	behind             []int64 // how far each record was behind the highest, sorted
}

// Watermark returns the watermark that the next record will have.
func (p *Partition) Watermark() int64 {
	if len(p.Records) == 0 {
		return None
	}
	return p.watermark
}

// Append adds a record.
func (p *Partition) Append(r Record) {
	if r.Watermark = p.Watermark(); len(p.Records) == 0 || r.Time > p.highest {
		p.highest = r.Time
	}
	p.Records = append(p.Records, r)
	at, _ := slices.BinarySearch(p.behind, p.highest-r.Time)
	p.behind = slices.Insert(p.behind, at, p.highest-r.Time)
	p.watermark = max(r.Watermark, p.highest-p.delay())
}

func (p *Partition) delay() int64 {
	mayBeLate := int(float64(len(p.behind)) * (1 - p.OnTime))
	if p.OnTime == 0 || mayBeLate == 0 {
		return p.Delay
	}
	// A learned delay is rounded up, by setting all but its three highest bits.
	delay := p.behind[len(p.behind)-1-mayBeLate]
	return min(delay|(1<<bits.Len64(uint64(delay>>3))-1), p.Delay)
}

func byKey(records []Record) map[int64][]Record {
	keyed := map[int64][]Record{}
	for _, r := range records {
		keyed[r.Key] = append(keyed[r.Key], r)
	}
	return keyed
}

// SplitLate parts the records that are at most slack below their watermarks from
// those that are further.
func SplitLate(records []Record, slack int64) (taken, late []Record) {
	for _, r := range records {
		if r.Time+slack < r.Watermark {
			late = append(late, r)
		} else {
			taken = append(taken, r)
		}
	}
	return taken, late
}
