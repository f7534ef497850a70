package queryhost

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// Each receiver hears at its own pace, and the slowest falls behind the log.
func TestChangesBringEveryReceiverUpToDate(t *testing.T) {
	const origins = 1000
	random, sender := rand.New(rand.NewPCG(1, 2)), offsets{first: 7, values: make([]int64, origins)}
	paces := []int{1, 30, 900}
	seen, heard := make([]int, len(paces)), make([]offsets, len(paces))
	for i := range heard {
		heard[i].values = make([]int64, sender.first+origins)
	}
	for step := range 5000 {
		sender.raise(Change{sender.first + random.IntN(origins), random.Int64N(int64(step) + 1)})
		for i, pace := range paces {
			if step%pace > 0 {
				continue
			}
			var changes []Change
			changes, seen[i] = sender.since(nil, seen[i])
			for _, c := range changes {
				heard[i].raise(c)
			}
			if !slices.Equal(heard[i].values[sender.first:], sender.values) || pace < 100 && len(changes) > pace {
				t.Fatalf("at step %d, %d changes were sent after %d steps, or some were missed", step, len(changes), pace)
			}
		}
	}
}
