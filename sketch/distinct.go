package sketch

import (
	"github.com/axiomhq/hyperloglog"
	"github.com/cespare/xxhash/v2"

	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A hyperLogLog is the accumulator of [CountDistinct]. Snapshots record its name.
type hyperLogLog struct {
	sketch *hyperloglog.Sketch // nil before the first value
}

func distinct(in *types.Type) aggregator.Function {
	f, key := aggregator.OfKeys("sketch.CountDistinct", "approximate distinct count", in)
	f.Acc, f.Total = types.Of[hyperLogLog](), true
	f.Add = func(acc, v types.Ptr, _ *task.Meta) {
		// A key's encoding is frozen, and is the same on every platform.
		var buffer [64]byte
		types.As[hyperLogLog](acc).open().InsertHash(xxhash.Sum64(key.Append(buffer[:0], v)))
	}
	f.Merge = func(acc, other types.Ptr) {
		if from := types.As[hyperLogLog](other).sketch; from != nil {
			_ = types.As[hyperLogLog](acc).open().Merge(from) // All have one precision.
		}
	}
	f.Finish = func(result, acc types.Ptr) (bool, error) {
		if h := types.As[hyperLogLog](acc); h.sketch != nil {
			*types.As[int64](result) = int64(h.sketch.Estimate())
		}
		return true, nil
	}
	f.Clone = func(acc types.Ptr) {
		if h := types.As[hyperLogLog](acc); h.sketch != nil {
			h.sketch = h.sketch.Clone()
		}
	}
	return f
}

func (h *hyperLogLog) open() *hyperloglog.Sketch {
	if h.sketch == nil {
		h.sketch = hyperloglog.New14()
	}
	return h.sketch
}

func (h *hyperLogLog) MarshalBinary() ([]byte, error) {
	if h.sketch == nil {
		return []byte{version}, nil
	}
	return h.sketch.AppendBinary([]byte{version})
}

func (h *hyperLogLog) UnmarshalBinary(data []byte) (err error) {
	if data, err = unwrap(data); len(data) == 0 {
		return err
	}
	h.sketch = new(hyperloglog.Sketch)
	return h.sketch.UnmarshalBinary(data)
}
