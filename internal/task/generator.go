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
