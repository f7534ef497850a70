package task

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A WatermarkGenerator computes one partition's watermark from its records.
type WatermarkGenerator interface {
	// Observe returns the watermark that follows a record, or [state.MinTime].
	Observe(k, v types.Ptr, m *Meta) (int64, error)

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
func Custom(c state.BoxCodec, observe func(s, k, v types.Ptr, at time.Time) (time.Time, bool)) func() WatermarkGenerator {
	return func() WatermarkGenerator { return &custom{codec: c, observe: observe, state: c.Type.New()} }
}

type custom struct {
	codec   state.BoxCodec
	observe func(s, k, v types.Ptr, at time.Time) (time.Time, bool)
	state   types.Ptr
}

func (c *custom) Observe(k, v types.Ptr, m *Meta) (int64, error) {
	if m.Deleted {
		return state.MinTime, nil
	}
	var claim time.Time
	var claimed bool
	if err := state.Try(func() { claim, claimed = c.observe(c.state, k, v, UTC(m.Time)) }); err != nil || !claimed {
		return state.MinTime, err
	}
	watermark, err := Millis(claim)
	if err != nil {
		return state.MinTime, fmt.Errorf("it gives the watermark %v, which is zero or outside the years 1 to 9999; return an absent time to claim nothing", claim)
	}
	return watermark, nil
}

func (*custom) readsValues() {}

// Save packs the encoded state into numbers, after its length.
func (c *custom) Save() ([]int64, error) {
	data, err := c.codec.Append(nil, c.state)
	saved := []int64{savedCustom, int64(len(data))}
	for chunk := range slices.Chunk(data, 8) {
		var word [8]byte
		copy(word[:], chunk)
		saved = append(saved, int64(binary.BigEndian.Uint64(word[:])))
	}
	return saved, err
}

func (c *custom) Restore(saved []int64) error {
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
func (f *SourcePartition) pushGenerated(b *Batch, rows types.Selection) {
	t, from := f.op.Task, 0
	// A user's generator may find a watermark in the value of a record that has no time.
	_, readsValues := f.generator.(interface{ readsValues() })
	for n, i := range rows {
		k, v, m := b.Record(i)
		m.row, m.Origin, m.Watermark = uint16(i+1), f.origin, f.watermark
		timed := m.Time > undated
		if !timed {
			timed = f.stamp(m, t.Now)
		} else if m.Time <= t.Horizon {
			f.highest = max(f.highest, m.Time)
		}
		claim := state.MinTime
		var err error
		switch {
		case f.Ingress:
			// The wall clock may be set back, and event time may not.
			m.Time = max(t.Now, f.watermark)
			claim = t.Now
		case !timed && !readsValues:
		case m.Time <= t.Horizon:
			claim, err = f.generator.Observe(k, v, m)
		default:
			claim = m.Time
		}
		if claim > t.Horizon {
			f.ahead(m)
		} else {
			f.watermark = max(f.watermark, claim)
		}
		if m.Time < m.Watermark && f.Watermarked {
			f.noteBehind(m)
		}
		if err == nil && (!m.Deleted && m.Flags&otherKey == 0 || f.admits(m)) {
			continue
		}
		f.out.Send(b, rows[from:n])
		if from = n + 1; err != nil {
			f.op.Fail(err, f.Shape, k, v, m)
		} else {
			f.rejectTombstone(k, m)
		}
	}
	f.out.Send(b, rows[from:])
}
