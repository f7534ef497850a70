package state_test

import (
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
)

// A spilling is a subject on the default backend.
type spilling struct {
	dice
	subject
	log     *checkpoint.Log
	blobs   []checkpoint.Blob
	scalars map[string]int64

	set     *state.Set
	backend *job.Backend
}

func (s *spilling) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

// restore opens the last checkpoint.
func (s *spilling) restore(memoryBytes int64) {
	backends := job.NewBackends(job.Settings{MemoryBytes: memoryBytes, Logger: slog.New(slog.DiscardHandler)}, "", 1)
	s.Cleanup(func() { s.must(backends.Close()) })
	var id uint32
	s.set = state.NewSet(func(string) uint32 { id++; return id })
	s.add(s.set)
	var err error
	s.backend, err = backends.Open(s.Context(), s.set, s.log, s.blobs)
	s.must(err)
	s.must(s.set.Refresh())
	for name, value := range s.scalars {
		*s.set.Scalars()[name] = value
	}
}

func (s *spilling) checkpoint() {
	upload, err := s.backend.Snapshot()
	s.must(err)
	s.blobs, err = upload(s.Context(), s.log)
	s.must(err)
	for name, value := range s.set.Scalars() {
		s.scalars[name] = *value
	}
}

func (s *spilling) batch(changes int) {
	for range changes {
		s.change(s.dice)
	}
	s.probe(s.dice)
	s.set.EnforceBudget()
}

func eachSpilling(t *testing.T, test func(*spilling)) {
	for name, newSubject := range subjects {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(&spilling{dice: dice{rand.New(rand.NewPCG(3, 1)), t, 8000}, subject: newSubject(), log: checkpoint.Open(checkpoint.InMemory()), scalars: map[string]int64{}})
		})
	}
}

func TestStateMovesToDiskOverSeveralBatches(t *testing.T) {
	const budget = 240 << 10
	eachSpilling(t, func(s *spilling) {
		s.restore(budget)
		for !s.set.Spilling() && s.backend.Disk() == nil {
			s.checkpoint() // which leaves a renewal under way
			s.batch(100)
		}
		batches := 0
		for ; s.backend.Disk() == nil; batches++ {
			// A checkpoint on the way is whole.
			s.checkpoint()
			original, putBack := *s, s.hold()
			s.restore(1 << 30)
			s.verify(s.dice)
			*s = original
			putBack()
			s.batch(5)
		}
		// A Series copies a key at a time, and these have few.
		fewKeys := strings.HasSuffix(s.Name(), "Series") || strings.HasSuffix(s.Name(), "Versioned")
		if batches < 3 && !fewKeys || !backend.IsLog(s.blobs) {
			s.Errorf("it took %d batches, whose checkpoints are %v", batches, s.blobs)
		}
		for range 20 {
			s.batch(100)
		}
		if s.checkpoint(); !backend.AreRuns(s.blobs) {
			s.Errorf("the checkpoint is %v", s.blobs)
		}
		s.restore(budget)
		s.verify(s.dice)
	})
}

func TestARestoreThatDoesNotFitGoesToDisk(t *testing.T) {
	eachSpilling(t, func(s *spilling) {
		for s.restore(1 << 30); s.set.Rows() < 2600; s.checkpoint() {
			s.batch(1000)
		}
		if s.restore(16 << 10); s.backend.Disk() == nil || s.set.Rows() > 0 {
			s.Fatalf("%d rows are in memory", s.set.Rows())
		}
		s.verify(s.dice)
	})
}

func TestASpillEndsAtTheSnapshotOfADroppedLog(t *testing.T) {
	eachSpilling(t, func(s *spilling) {
		for s.restore(120 << 10); !s.set.Spilling() && s.backend.Disk() == nil; {
			s.batch(20)
		}
		s.backend.DropLog()
		s.checkpoint()
		s.restore(1 << 30)
		s.verify(s.dice)
	})
}

func TestBlindWritesReadNothing(t *testing.T) {
	var m *state.Map
	r := newRig(t, roomy, func(set *state.Set) { m = newNumbers(set) })
	for k := range int64(3) {
		m.Put(ptr(k), ptr(k), 0)
	}
	r.checkpoint()
	r.restore()
	m.Put(ptr[int64](0), ptr[int64](7), 0)
	m.Delete(ptr[int64](0))
	m.Delete(ptr[int64](1))
	m.Put(ptr[int64](2), ptr[int64](9), 0)
	if misses, rows := r.set.Usage()[0].Misses, r.stored(); misses != 0 || rows != 1 || number(m.Get(ptr[int64](2)).Value) != 9 {
		t.Errorf("%d reads have left %d rows", misses, rows)
	}
}

func TestEvictionTakesLittleAtATimeAndSparesKeysInUse(t *testing.T) {
	const budget, hot, batch = 2 << 20, 500, 200
	var m *state.Map
	r := newRig(t, setting{"lsm", true, budget}, func(set *state.Set) { m = newNumbers(set) })
	for next, full := int64(hot), false; next < 100_000; {
		misses := r.set.Usage()[0].Misses
		for k := range int64(hot) {
			m.Save(m.Ref(ptr(k)))
		}
		if misses = r.set.Usage()[0].Misses - misses; misses > 0 {
			t.Fatalf("%d keys in use were evicted", misses)
		}
		for range batch {
			m.Put(ptr(next), ptr(next), 0)
			next++
		}
		r.set.EnforceBudget()
		bytes := r.set.Usage()[0].Bytes
		if full = full || bytes > budget*15/16; bytes > budget || full && bytes < budget*7/8 {
			t.Fatalf("the working set has %d bytes of %d", bytes, budget)
		}
	}
}
