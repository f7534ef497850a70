package task

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
)

// A WatermarkGenerator computes one partition's watermark from its records.
type WatermarkGenerator[K comparable, V any] interface {
	// Observe returns the watermark that follows a record, or [state.MinTime].
	Observe(r *Record[K, V]) (int64, error)

	// Save returns the state, which starts with the kind of generator.
	Save() ([]int64, error)

	// Restore ignores the state of another kind.
	Restore(saved []int64) error
}

// The kinds of saved state. Their numbers are in checkpoints.
const (
	savedAdaptive  = 1
	savedCustom    = 2
	savedPartition = 3 // no generator's: it comes before them
)

// Custom returns a [Source.Generator] that calls a user's function, with a state
// that c encodes.
func Custom[K comparable, V, S any](c codec.Codec[S], observe func(*S, K, V, time.Time) (time.Time, bool)) func() WatermarkGenerator[K, V] {
	call := func(s *S, r *Record[K, V]) state.Maybe[time.Time] {
		claim, ok := observe(s, r.Key, r.Value, UTC(r.Time))
		return state.Maybe[time.Time]{Value: claim, Present: ok}
	}
	return func() WatermarkGenerator[K, V] { return &custom[K, V, S]{codec: c, observe: call} }
}

type custom[K comparable, V, S any] struct {
	codec   codec.Codec[S]
	observe func(*S, *Record[K, V]) state.Maybe[time.Time]
	state   S
}

func (c *custom[K, V, S]) Observe(r *Record[K, V]) (int64, error) {
	if r.Deleted {
		return state.MinTime, nil
	}
	claim, err := Try(c.observe, &c.state, r)
	if err != nil || !claim.Present {
		return state.MinTime, err
	}
	watermark, err := Millis(claim.Value)
	if err != nil {
		return state.MinTime, fmt.Errorf("it gives the watermark %v, which is zero or outside the years 1 to 9999; return an absent time to claim nothing", claim.Value)
	}
	return watermark, nil
}

func (*custom[K, V, S]) readsValues() {}

// Save packs the encoded state into numbers, after its length.
func (c *custom[K, V, S]) Save() ([]int64, error) {
	data, err := c.codec.Append(nil, c.state)
	saved := []int64{savedCustom, int64(len(data))}
	for chunk := range slices.Chunk(data, 8) {
		var word [8]byte
		copy(word[:], chunk)
		saved = append(saved, int64(binary.BigEndian.Uint64(word[:])))
	}
	return saved, err
}

func (c *custom[K, V, S]) Restore(saved []int64) error {
	if len(saved) < 2 || saved[0] != savedCustom {
		return nil
	}
	var data []byte
	for _, word := range saved[2:] {
		data = binary.BigEndian.AppendUint64(data, uint64(word))
	}
	s, err := c.codec.Decode(data[:min(uint64(saved[1]), uint64(len(data)))])
	if err == nil {
		c.state = s
	}
	return err
}

// pushGenerated is Push for a watermark that is not a fixed delay.
func (f *SourcePartition[K, V]) pushGenerated(records []Record[K, V]) {
	t := f.op.Task
	// A user's generator may find a watermark in the value of a record that has no time.
	_, readsValues := f.generator.(interface{ readsValues() })
	for i := range records {
		r := &records[i]
		f.op.cursor.At = i
		r.row, r.Origin, r.Watermark = uint16(i), f.origin, f.watermark
		timed := r.Time > undated
		if !timed {
			timed = f.stamp(&r.Meta, t.Now)
		} else if r.Time <= t.Horizon {
			f.highest = max(f.highest, r.Time)
		}
		claim := state.MinTime
		var err error
		switch {
		case f.Ingress:
			// The wall clock may be set back, and event time may not.
			r.Time = max(t.Now, f.watermark)
			claim = t.Now
		case !timed && !readsValues:
		case r.Time <= t.Horizon:
			claim, err = f.generator.Observe(r)
		default:
			claim = r.Time
		}
		if claim > t.Horizon {
			f.ahead(&r.Meta)
		} else {
			f.watermark = max(f.watermark, claim)
		}
		if r.Time < r.Watermark && f.Watermarked {
			f.noteBehind(&r.Meta)
		}
		switch {
		case err != nil:
			Fail(f.op, err, r.Key, r.Value, &r.Meta)
		case (r.Deleted || r.Flags&otherKey != 0) && !f.admits(&r.Meta):
			f.rejectTombstone(r)
		default:
			f.out.Emit(r.Key, r.Value, &r.Meta)
		}
	}
}
