package state

import (
	"math/rand/v2"
	"testing"

	"github.com/millrace-streams/millrace/internal/types"
)

func TestManySegmentsAreWeighedOnlyWhenUsed(t *testing.T) {
	s := NewSegments(NewSet(func(string) uint32 { return 1 }), Schema{Name: "s", Key: types.Int64Key, Value: types.Int64}, "test")
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		if time := random.Int64N(300); random.IntN(5) == 0 {
			s.Drop(time)
		} else {
			s.Open(time).Put(types.Ptr(new(random.Int64N(20))), types.Int64.Zero(), 0)
		}
		if len(s.used) > 1 {
			t.Fatalf("%d segments are to be weighed", len(s.used))
		}
		var want weight
		for e := range s.maps.all() {
			rows, bytes := e.row.measure()
			want = weight{want.rows + rows, want.bytes + bytes}
		}
		if rows, bytes := s.measure(); (weight{rows, bytes}) != want {
			t.Fatalf("got %d rows in %d bytes, want %+v", rows, bytes, want)
		}
	}
}
