package task

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace/internal/types"
)

func describeChange(k types.Ptr, c Change) string {
	row := func(v types.Ptr) any {
		if v == nil {
			return nil
		}
		return *(*int64)(v)
	}
	return fmt.Sprintln(*(*int64)(k), row(c.New), row(c.Old), c.Stale)
}

// The buffers are used again, so a row that is not written whole shows an earlier one's parts.
func TestChangesSurviveBuffersAndShuffles(t *testing.T) {
	shape := Shape{Key: types.Int64Key, Value: types.Int64, Table: true}
	coder, err := (&Wire{From: &Port{Shape: shape}}).Coder(nil)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	emitted, gathered, decoded := NewBuffer(shape), NewBuffer(shape), NewBuffer(shape)
	for round := range 60 {
		var want []string
		var chosen types.Selection
		for i := range int32(1 + round) {
			k, v, old := types.Ptr(new(int64(i))), types.Ptr(new(random.Int64())), types.Ptr(new(random.Int64()))
			// The first rounds have no old rows but the zero one, which takes no memory.
			olds := []types.Ptr{nil, types.Int64.Zero(), old}[:2+min(round/10, 1)]
			c := Change{New: []types.Ptr{nil, v}[random.IntN(2)], Old: olds[random.IntN(len(olds))], Stale: random.IntN(4) == 0}
			if emitted.AddChange(k, c, new(Meta)); i == 0 || random.IntN(3) > 0 {
				want, chosen = append(want, describeChange(k, c)), append(chosen, i)
			}
		}
		gathered.Append(&emitted.Batch, chosen)
		var got []string
		for i := range int32(gathered.Len()) {
			data, err := coder.append(nil, &gathered.Batch, i)
			if err == nil {
				err = coder.decode(&decoded, new(Meta), data)
			}
			if err != nil {
				t.Fatal(err)
			}
			k, c, _ := decoded.Change(i)
			got = append(got, describeChange(k, c))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("round %d gives\n%swant\n%s", round, got, want)
		}
		for _, b := range []*Buffer{&emitted, &gathered, &decoded} {
			b.Truncate(0)
		}
	}
}

// All the rows of a large type share one place, which must not be taken for the zeros.
func TestAppendKeepsAnOldRowThatHasNoStride(t *testing.T) {
	key, old := int64(1), int64(7)
	one := types.Column{Base: types.Ptr(&key)}
	b := NewBuffer(Shape{Key: types.Int64Key, Value: types.Int64, Table: true})
	b.Append(&Batch{Keys: one, Values: one, Meta: []Meta{{}}, Old: types.Column{Base: types.Ptr(&old)}, Changes: []ChangeFlags{{HasOld: true}}}, Span(0, 1))
	if _, c, _ := b.Change(0); *types.As[int64](c.Old) != old {
		t.Errorf("the old row is %d, want %d", *types.As[int64](c.Old), old)
	}
}
