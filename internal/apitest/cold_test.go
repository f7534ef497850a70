package apitest_test

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
)

// A readLog is a codec that notes each value which is read from the disk.
type readLog struct{ values []int64 }

func (*readLog) Append(dst []byte, v int64) ([]byte, error) { return binary.AppendVarint(dst, v), nil }

func (l *readLog) Decode(data []byte) (int64, error) {
	v, _ := binary.Varint(data)
	l.values = append(l.values, v)
	return v, nil
}

// coldReads sends each of many keys twice, in falling order and with itself as the value,
// to a job that can keep no rows in memory. It returns the keys whose values were read.
func coldReads(t *testing.T, build func(numberStream, *readLog)) []int64 {
	t.Helper()
	const keys = 1000
	log := new(readLog)
	r := newRigWith(t, job.Settings{Backend: millrace.LSM, MemoryBytes: 1, StateDir: t.TempDir()}, func(t *millrace.Topology) {
		falling := millrace.Rekey(readNumbers(t, "l"), func(k, _ int64) int64 { return keys - k })
		build(millrace.Map(falling, func(k, _ int64) int64 { return k }), log)
	})
	r.send(4, keys)
	return log.values
}

// Keys that are loaded together are read in rising order.
func TestOperatorsLoadColdKeysTogether(t *testing.T) {
	last := func(_, _, v int64) int64 { return v }
	in := func(windows millrace.Windows, merge func(k, a, b int64) int64, options ...millrace.WindowOption) func(numberStream, *readLog) {
		return func(s numberStream, log *readLog) {
			millrace.ReduceWindows(s, windows, millrace.WindowStore[int64, int64]{Name: "s", Codec: log, Merge: merge}, last, options...)
		}
	}
	for name, build := range map[string]func(numberStream, *readLog){
		"aggregate": func(s numberStream, log *readLog) {
			millrace.Reduce(s, millrace.Store[int64, int64]{Name: "s", Codec: log}, last)
		},
		"table with old rows": func(s numberStream, log *readLog) {
			millrace.Changes(millrace.ToTable(s, millrace.Store[int64, int64]{Name: "s", Codec: log}))
		},
		"hopping":             in(millrace.Hopping{Size: time.Hour, Advance: 20 * time.Minute}, nil),
		"sessions that grow":  in(millrace.Sessions{Gap: time.Hour}, nil),
		"sessions that close": in(millrace.Sessions{Gap: ms(499)}, nil),
		"sliced sliding":      in(millrace.Sliding{Difference: ms(499)}, last),
	} {
		reads, rising := coldReads(t, build), 0
		for i := 1; i < len(reads); i++ {
			if reads[i] >= reads[i-1] {
				rising++
			}
		}
		if len(reads) < 500 || rising < len(reads)*9/10 {
			t.Errorf("%s read %d rows, %d of them in order", name, len(reads), rising)
		}
	}
}

func TestTableReadsNoRowThatItOnlyReplaces(t *testing.T) {
	reads := coldReads(t, func(s numberStream, log *readLog) {
		millrace.ToTable(s, millrace.Store[int64, int64]{Name: "s", Codec: log}).Updates()
	})
	if len(reads) > 0 {
		t.Errorf("%d rows were read", len(reads))
	}
}

func TestColdSessionIsNotReadBeforeItCanClose(t *testing.T) {
	reads := coldReads(t, func(s numberStream, log *readLog) {
		millrace.ReduceWindows(s, millrace.Sessions{Gap: ms(1100)}, millrace.WindowStore[int64, int64]{Name: "s", Codec: log}, addNumbers)
	})
	if len(reads) > 1000 {
		t.Errorf("%d rows were read to prolong 1000 sessions", len(reads))
	}
}
