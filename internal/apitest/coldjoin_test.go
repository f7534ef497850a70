package apitest_test

import (
	"iter"
	"maps"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
)

// keyReads counts the keys that are read from disk, and those of them that were not
// asked for ahead, together with others.
type keyReads struct{ all, alone int }

type countingDisk struct {
	state.Disk
	*keyReads
	ahead map[string]bool
}

func (d countingDisk) Prefetch(groups iter.Seq[[]byte]) {
	for group := range groups {
		d.ahead[string(group)] = true
	}
}

func (d countingDisk) read(group []byte) {
	if d.all++; !d.ahead[string(group)] {
		d.alone++
	}
	delete(d.ahead, string(group))
}

func (d countingDisk) Get(key []byte, found func([]byte)) error {
	d.read(key)
	return d.Disk.Get(key, found)
}

func (d countingDisk) Scan(group, from, to []byte, reverse bool, yield func(key, value []byte) bool) error {
	if group != nil {
		d.read(group)
	}
	return d.Disk.Scan(group, from, to, reverse, yield)
}

// readsWhenCold runs a load that keeps nothing in memory from one batch to the next.
func readsWhenCold(t *testing.T, build load) *keyReads {
	t.Helper()
	const keys = 1500
	r, reads := newRigWith(t, job.Settings{Backend: millrace.Memory, MemoryBytes: 1}, build), new(keyReads)
	lsm := backend.NewLSM(backend.LSMConfig{MemoryBytes: 64 << 20, Instances: 4})
	t.Cleanup(func() { r.check(lsm.Close()) })
	for _, task := range r.job.Tasks() {
		disk, err := lsm.Open(t.Context(), task.State, nil, nil)
		r.check(err)
		t.Cleanup(func() { r.check(disk.Close()) })
		r.check(task.State.Attach(countingDisk{disk, reads, map[string]bool{}}, 1, false))
	}
	r.send(5, keys)
	*reads = keyReads{}
	r.send(4, keys)
	return reads
}

func numberTable(t *millrace.Topology, name string) millrace.Table[int64, int64] {
	return millrace.ReadTable(t, numberTopic(name), millrace.Store[int64, int64]{Name: name})
}

func onNumbers(use func(numberProcessor) func(c millrace.Context, k int64)) load {
	return func(t *millrace.Topology) {
		p := millrace.NewProcessor[int64](t)
		do := use(p)
		millrace.OnRecord(p, readNumbers(t, "l").Merge(readNumbers(t, "r")), func(c millrace.Context, k, _ int64) error {
			do(c, k)
			return nil
		})
	}
}

func TestJoinsAndProcessorsReadColdKeysTogether(t *testing.T) {
	loads := map[string]load{
		"immediate": func(t *millrace.Topology) { millrace.JoinTable(readNumbers(t, "l"), numberTable(t, "r"), addNumbers) },
		"tables":    func(t *millrace.Topology) { millrace.JoinTables(numberTable(t, "l"), numberTable(t, "r"), addNumbers) },
		"foreign key": func(t *millrace.Topology) {
			millrace.JoinForeignKey(numberTable(t, "l"), numberTable(t, "r"), func(k, _ int64) millrace.Optional[int64] { return millrace.Some(k + 1) }, addNumbers)
		},
		"unmatched": func(t *millrace.Topology) {
			others := readNumbers(t, "r").Filter(func(k, _ int64) bool { return k%2 == 0 })
			millrace.LeftJoinStreams(readNumbers(t, "l"), others, millrace.Within{After: time.Second},
				func(_, l int64, _ millrace.Optional[int64]) int64 { return l })
		},
		"timers that read": onNumbers(func(p numberProcessor) func(millrace.Context, int64) {
			s, timers := millrace.UseValueState(p, millrace.State[int64]{Name: "s"}), millrace.UseTimers(p, "timers", millrace.EventTime)
			timers.OnFire(func(c millrace.Context, _ int64, _ time.Time) error {
				s.Get(c)
				return nil
			})
			return func(c millrace.Context, k int64) {
				s.Set(c, k)
				timers.Set(c, c.Time().Add(time.Second))
			}
		}),
	}
	maps.Copy(loads, joinLoads)
	maps.Copy(loads, processorLoads())
	for _, name := range []string{
		"inner", "outer", "unmatched", "immediate", "grace", "waiting", "global", "tables", "foreign key", "cogroup",
		"store", "reducing", "value-ttl", "list-ttl", "list-read", "map-ttl", "windows", "timers that read",
	} {
		if reads := readsWhenCold(t, loads[name]); reads.all < rigBatch/2 || reads.alone > reads.all/10 {
			t.Errorf("%s read %d keys, and %d of them alone", name, reads.all, reads.alone)
		}
	}
}

func TestProcessorReadsNothingThatItOnlyWrites(t *testing.T) {
	reads := readsWhenCold(t, onNumbers(func(p numberProcessor) func(millrace.Context, int64) {
		value, list := millrace.UseValueState(p, millrace.State[int64]{Name: "value"}), millrace.UseListState(p, millrace.State[int64]{Name: "list"})
		entries, store := millrace.UseMapState[int64](p, millrace.State[int64]{Name: "map"}), millrace.UseStore(p, millrace.Store[int64, int64]{Name: "store"})
		return func(c millrace.Context, k int64) {
			value.Set(c, k)
			list.Append(c, k)
			entries.Put(c, k, k)
			entries.Delete(c, k+1)
			store.Put(c, k, k)
		}
	}))
	if reads.all > 0 {
		t.Errorf("it read %d keys", reads.all)
	}
}
