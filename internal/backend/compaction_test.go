package backend

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

func TestCompactionsWaitUntilTheyAreWorthTheirUpload(t *testing.T) {
	const rows, rounds = 20_000, 34
	synctest.Test(t, func(t *testing.T) {
		l, log := newLSM(t, LSMConfig{}), checkpoint.Open(checkpoint.InMemory())
		in, err := l.Open(t.Context(), nil, log, nil)
		must(t, err)
		rng := rand.New(rand.NewPCG(1, 2))
		set := func(key int) {
			must(t, in.Set(binary.BigEndian.AppendUint64(nil, uint64(key)), binary.BigEndian.AppendUint64(nil, rng.Uint64())))
		}
		last := new(checkpoint.Manifest)
		upload := func() (added int64) {
			m := &checkpoint.Manifest{Groups: [][][]checkpoint.Blob{{snapshot(t, in, log, false)}}}
			synctest.Wait() // for compactions
			_, added = m.Size(last)
			last = m
			return added
		}
		for key := range rows {
			set(key)
		}
		full, total := upload(), int64(0)
		for range rounds {
			for range rows / 100 {
				set(rng.IntN(rows))
			}
			total += upload()
			if runs := len(last.Groups[0][0]); runs > 12 {
				t.Fatalf("%d runs are left", runs)
			}
		}
		if mean := total / rounds; mean >= full/10 || l.Stats().BytesCompacted == 0 {
			t.Fatalf("the mean upload is %d of %d bytes, with %+v", mean, full, l.Stats())
		}
	})
}
