package backend

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

func TestCompactionsWaitUntilTheyAreWorthTheirUpload(t *testing.T) {
	const rows, rounds = 20_000, 2*deepSublevels + 2
	synctest.Test(t, func(t *testing.T) {
		l, log := newLSM(t, LSMConfig{}), checkpoint.Open(checkpoint.InMemory())
		in, err := l.Open(t.Context(), log, nil)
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
			if depth := in.(*database).db.Metrics().Levels[0].Sublevels; depth >= deepSublevels {
				t.Fatalf("level 0 is left %d deep", depth)
			}
		}
		if mean := total / rounds; mean >= full/10 || l.Stats().BytesCompacted < full {
			t.Fatalf("the mean upload is %d of %d bytes, with %+v", mean, full, l.Stats())
		}
	})
}

// Keys that rise with time, as windows' do, give tables that each overlap only the
// last. Level 0 then gains a sublevel at each snapshot, but is shallow at every key.
func TestAStaircaseOfTablesIsCompacted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, log := newLSM(t, LSMConfig{}), checkpoint.Open(checkpoint.InMemory())
		in, err := l.Open(t.Context(), log, nil)
		must(t, err)
		for step := range uint64(3 * maxSublevels) {
			for _, key := range []uint64{2 * step, 2*step + 3} {
				must(t, in.Set(binary.BigEndian.AppendUint64(nil, key), []byte("row")))
			}
			snapshot(t, in, log, false)
			synctest.Wait() // for compactions
			if depth := in.(*database).db.Metrics().Levels[0].Sublevels; depth >= deepSublevels {
				t.Fatalf("level 0 is left %d deep, and at %d writes would wait for ever", depth, maxSublevels)
			}
		}
	})
}
