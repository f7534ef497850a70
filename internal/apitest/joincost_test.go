package apitest_test

import (
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
)

func numberTableJoin(option millrace.JoinOption) load {
	return func(t *millrace.Topology) {
		table := millrace.ReadTable(t, numberTopic("r"), millrace.VersionedStore[int64, int64]{Name: "r", History: time.Second})
		millrace.JoinTable(readNumbers(t, "l"), table, addNumbers, option)
	}
}

func numberFolds(t *millrace.Topology) millrace.CogroupInputs[int64, int64] {
	return millrace.Folds(millrace.Fold(readNumbers(t, "l"), addNumbers), millrace.Fold(readNumbers(t, "r"), addNumbers))
}

var joinLoads = map[string]load{
	"inner": func(t *millrace.Topology) {
		millrace.JoinStreams(readNumbers(t, "l"), readNumbers(t, "r"), millrace.Within{After: time.Second}, addNumbers)
	},
	"outer": func(t *millrace.Topology) {
		millrace.OuterJoinStreams(readNumbers(t, "l"), readNumbers(t, "r"), millrace.Within{After: time.Second},
			func(_ int64, l, r millrace.Optional[int64]) int64 { return l.Value + r.Value })
	},
	"grace":   numberTableJoin(millrace.Grace(time.Second)),
	"waiting": numberTableJoin(millrace.Waiting()),
	"global": func(t *millrace.Topology) {
		table := millrace.ReadGlobalTable(t, numberTopic("r"), millrace.Store[int64, int64]{Name: "r"})
		millrace.JoinGlobal(readNumbers(t, "l"), table, func(k, _ int64) int64 { return k + 1 }, addNumbers)
	},
	"cogroup": func(t *millrace.Topology) {
		millrace.Cogroup(numberFolds(t), millrace.Store[int64, int64]{Name: "sums"})
	},
	"cogroup-windows": func(t *millrace.Topology) {
		millrace.CogroupWindows(numberFolds(t), millrace.Tumbling{Size: 10 * time.Second}, millrace.WindowStore[int64, int64]{Name: "sums"})
	},
	"suppress": func(t *millrace.Topology) {
		millrace.Suppress(millrace.ToTable(readNumbers(t, "l").Merge(readNumbers(t, "r")), millrace.Store[int64, int64]{Name: "rows"}), millrace.Suppression{For: time.Second})
	},
}

func TestJoinStateIsNoLargerAfterTenTimesTheInput(t *testing.T) {
	for name, build := range joinLoads {
		expectBounded(t, name, build, 250)
	}
	for _, name := range []string{"inner", "outer", "cogroup-windows"} {
		expectBounded(t, name, joinLoads[name], neverAgain)
	}
}

func TestCogroupsAndGlobalJoinsAllocateNothingForARecord(t *testing.T) {
	for _, name := range []string{"cogroup", "cogroup-windows", "global"} {
		expectFewAllocations(t, name, joinLoads[name], 250, rigBatch/50)
	}
}

// BenchmarkJoins has keys that recur twice a second.
func BenchmarkJoins(b *testing.B) { benchmarkLoads(b, joinLoads, 500) }
