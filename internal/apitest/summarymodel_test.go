package apitest_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var modelSeeds = flag.Uint64("model-seeds", 16, "how many scenarios the models of ready aggregators and newer windows run")

// figures has a field for each ready aggregator, of records whose values are their ids.
type figures struct {
	Count, Sum, Min, Max, Kinds, Others int64
	Mean, Eighths                       float64
	Ends                                struct{ First, Last int64 }
}

func itself(id int64) int64 { return id }

func allFigures(distinct, ends bool) millrace.Aggregator[int64, figures] {
	return millrace.Combine(func(d *figures) []millrace.Field[int64] {
		fields := []millrace.Field[int64]{
			millrace.CountAll[int64]().Into(&d.Count), millrace.Sum(itself).Into(&d.Sum), millrace.Mean(itself).Into(&d.Mean),
			millrace.Min(itself).Into(&d.Min), millrace.Max(itself).Into(&d.Max),
			millrace.Sum(func(id int64) float64 { return float64(id) / 8 }).Into(&d.Eighths),
		}
		if distinct {
			fields = append(fields,
				millrace.CountDistinct(func(id int64) int64 { return id % 5 }).Into(&d.Kinds),
				millrace.CountDistinct(func(id int64) string { return fmt.Sprint(id * id % 13) }).Into(&d.Others))
		}
		if ends {
			fields = append(fields, millrace.First(itself).Into(&d.Ends.First), millrace.Last(itself).Into(&d.Ends.Last))
		}
		return fields
	})
}

// figuresOf is the model of allFigures, without the ends.
func figuresOf(ids []int, distinct bool) (d figures) {
	kinds, others := map[int]bool{}, map[int]bool{}
	for _, id := range ids {
		d.Sum += int64(id)
		kinds[id%5], others[id*id%13] = true, true
	}
	d.Count, d.Min, d.Max = int64(len(ids)), int64(slices.Min(ids)), int64(slices.Max(ids))
	if d.Mean, d.Eighths = float64(d.Sum)/float64(d.Count), float64(d.Sum)/8; distinct {
		d.Kinds, d.Others = int64(len(kinds)), int64(len(others))
	}
	return d
}

var (
	figureChanges = millrace.Topic[window, millrace.Change[figures]]{Name: "digest-changes"}
	figurePanes   = millrace.Topic[window, millrace.Pane[figures]]{Name: "digest-panes"}
)

// The same windows are made twice: of the records' ids, which another test checks, and of ready
// aggregators. Each result of the one must be the figures of the other's.
func TestSummariesOfWindowsAgreeWithTheirRecords(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			s := oneOf(r, newWindowScenario, withNewerKind)(r)
			s.config.Cache = false // It would merge the updates of the two differently.
			options := s.options(r)
			switch r.IntN(10) {
			case 0:
				s.windows, s.emits, options = millrace.Batches{Size: 1 + r.IntN(9)}, "final", nil
			case 1:
				s.windows, s.emits, options = millrace.ProcessingTime{Of: s.windows}, "final", nil
			}
			t.Logf("%T %+v", s.windows, s)
			checkSummaries(t, r, s, options)
		})
	}
}

func checkSummaries(t *testing.T, r *rand.Rand, s windowScenario, options []millrace.WindowOption) {
	topology, in, distinct := millrace.NewTopology(), modelIn, r.IntN(4) > 0
	in.Watermark = millrace.MaxDelay(ms(s.delay))
	records := millrace.Read(topology, in)
	lists := millrace.WindowStore[string, []int]{Name: "ids", Merge: func(_ string, a, b []int) []int { return append(a, b...) }}
	ids, _ := millrace.AggregateWindows(records, s.windows, lists, func(_ string, ids []int, id int64) []int { return append(ids, int(id)) }, options...)
	store := millrace.WindowStore[string, figures]{Name: "summaries"}
	summaries, _ := millrace.SummarizeWindows(records, s.windows, store, allFigures(distinct, true), options...)
	millrace.Changes(ids).Write(modelChanges)
	millrace.Changes(summaries).Write(figureChanges)
	if s.emits != "updates" && s.emits != "suppressed" {
		millrace.Panes(ids).Write(modelPanes)
		millrace.Panes(summaries).Write(figurePanes)
	}
	d := millracetest.New(t, topology, s.config)
	events := s.run(r, d)

	describe := func(ids millrace.Optional[[]int], got millrace.Optional[figures]) string {
		if !ids.Present || !got.Present {
			return map[bool]string{true: "only one is there"}[ids.Present != got.Present]
		}
		byTime := slices.SortedFunc(slices.Values(ids.Value), func(a, b int) int { return cmp.Or(cmp.Compare(events[a].time, events[b].time), a-b) })
		want := figuresOf(ids.Value, distinct)
		want.Ends.First, want.Ends.Last = int64(byTime[0]), int64(byTime[len(byTime)-1])
		if ends := got.Value.Ends; s.sourcePartitions > 1 && events[ends.First].time == events[want.Ends.First].time && events[ends.Last].time == events[want.Ends.Last].time {
			want.Ends = ends // A tie between partitions goes by their hashes.
		}
		return map[bool]string{true: fmt.Sprintf("%v has %+v, want %+v", ids, got, want)}[got.Value != want]
	}
	pairUp(t, millracetest.Records(d, modelChanges), millracetest.Records(d, figureChanges), func(a millrace.Change[[]int], b millrace.Change[figures]) string {
		return describe(a.New, b.New) + describe(a.Old, b.Old)
	})
	if s.emits != "updates" && s.emits != "suppressed" {
		pairUp(t, millracetest.Records(d, modelPanes), millracetest.Records(d, figurePanes), func(a millrace.Pane[[]int], b millrace.Pane[figures]) string {
			return describe(millrace.Some(a.Value), millrace.Some(b.Value))
		})
	}
}

// pairUp compares the records of each window in two topics, in their order.
func pairUp[A, B any](t *testing.T, as []millrace.Record[window, A], bs []millrace.Record[window, B], differ func(A, B) string) {
	t.Helper()
	waiting := map[window][]A{}
	for _, a := range as {
		waiting[a.Key] = append(waiting[a.Key], a.Value.Value)
	}
	if len(as) != len(bs) || len(as) == 0 {
		t.Fatalf("there are %d results of records, and %d of aggregators", len(as), len(bs))
	}
	for _, b := range bs {
		if len(waiting[b.Key]) == 0 {
			t.Fatalf("%s has a result too many", keyText(b.Key))
		}
		if fault := differ(waiting[b.Key][0], b.Value.Value); fault != "" {
			t.Fatalf("%s: %s", keyText(b.Key), fault)
		}
		waiting[b.Key] = waiting[b.Key][1:]
	}
}

func TestSummariesOfGroupsAgreeWithABatchModel(t *testing.T) {
	changes := millrace.Topic[string, millrace.Change[figures]]{Name: "changes"}
	seeds := []uint64{60} // whose cache lets go of a deleted group in the middle of a batch
	for seed := range *modelSeeds / 4 {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 2))
			groupOf := func(id int64) string { return fmt.Sprint(id % 3) }
			topology, cfg := millrace.NewTopology(), newWindowScenario(r).config
			plain := millrace.Store[string, figures]{Name: "summaries", EmitOnChange: r.IntN(2) == 0}
			store := oneOf[millrace.TableStore[string, figures]](r, plain, plain, millrace.VersionedStore[string, figures]{Name: "summaries", History: ms(1000)})
			rows := millrace.ReadTable(topology, modelIn, millrace.Store[string, int64]{Name: "rows"})
			groups := millrace.GroupBy(rows, func(_ string, id int64) (string, int64) { return groupOf(id), id })
			millrace.Changes(millrace.SummarizeGroups(groups, store, allFigures(true, false))).Write(changes)
			cfg.SourcePartitions = nil
			d := millracetest.New(t, topology, cfg)

			table, got := map[string]int64{}, map[string]figures{}
			for step := range int64(120) {
				key, in := fmt.Sprint(r.IntN(1+int(seed%16))), millracetest.InputOf(d, modelIn)
				if table[key] = r.Int64N(30); r.IntN(3) == 0 {
					delete(table, key)
					in.Delete(key, at(step))
				} else {
					in.Put(key, table[key], at(step))
				}
				switch r.IntN(30) {
				case 0:
					d.Restart()
				case 1:
					d.Rescale(1+r.IntN(3), cfg.Backend)
				case 2, 3, 4, 5, 6, 7:
					d.Commit()
				default:
					continue
				}
				for _, record := range millracetest.Records(d, changes) {
					c := record.Value.Value
					if old, had := got[record.Key]; c.Old != (millrace.Optional[figures]{Value: old, Present: had}) || !had && !c.New.Present {
						t.Fatalf("group %s was %+v, and then changed by %+v", record.Key, old, c)
					}
					if got[record.Key] = c.New.Value; !c.New.Present {
						delete(got, record.Key)
					}
				}
				members, want := map[string][]int{}, map[string]figures{}
				for _, id := range table {
					members[groupOf(id)] = append(members[groupOf(id)], int(id))
					want[groupOf(id)] = figuresOf(members[groupOf(id)], true)
				}
				if !maps.Equal(got, want) {
					t.Fatalf("after step %d the groups are\n%+v\nwant\n%+v", step, got, want)
				}
				if _, ok := store.(millrace.Store[string, figures]); ok && !maps.Equal(millracetest.Rows(d, plain), want) {
					t.Fatalf("after step %d the store has\n%+v\nwant\n%+v", step, millracetest.Rows(d, plain), want)
				}
			}
		})
	}
}
