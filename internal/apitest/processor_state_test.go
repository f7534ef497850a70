package apitest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// everyState adds each kind of keyed state to a processor. The value ! clears
// them, ? only reads them, and any other is added. Each record writes them all.
func everyState(in topic, s millrace.State[string]) *millrace.Topology {
	w := newWorkbench()
	named := func(name string) millrace.State[string] {
		s.Name = name
		return s
	}
	concat := func(_, total, v string) string { return total + v }
	value, list := millrace.UseValueState(w.Processor, named("value")), millrace.UseListState(w.Processor, named("list"))
	entries := millrace.UseMapState[string](w.Processor, named("map"))
	reduced := millrace.UseReducingState(w.Processor, named("reduced"), concat)
	s.Initial = func() string { return ">" }
	folded := millrace.UseAggregatingState(w.Processor, named("folded"), concat)
	w.on(in, func(c millrace.Context, _, v string) string {
		switch v {
		case "!":
			for _, state := range []interface{ Clear(millrace.Context) }{value, list, entries, reduced, folded} {
				state.Clear(c)
			}
		case "?":
		default:
			value.Set(c, v)
			list.Append(c, v)
			entries.Put(c, v, v)
			reduced.Add(c, v)
			folded.Add(c, v)
		}
		keys := ""
		for k := range entries.All(c) {
			keys += k
		}
		return strings.Join([]string{value.Get(c).Or(""), strings.Join(slices.Collect(list.All(c)), ""), keys, reduced.Get(c).Or(""), folded.Get(c).Or("")}, "|")
	})
	return w.topology
}

// expectStored checks what everyState still stores for a key, expired or not.
func expectStored(t *testing.T, d *driver, key, want string) {
	t.Helper()
	got := fmt.Sprint(millracetest.MapStates[string, string](d.Driver, millrace.State[string]{Name: "map"})[key])
	for _, name := range []string{"value", "list", "reduced", "folded"} {
		got += fmt.Sprint(millracetest.States[string](d.Driver, millrace.State[string]{Name: name})[key])
	}
	if got != want {
		t.Errorf("key %s has %s stored, want %s", key, got, want)
	}
}

const nothingStored = "map[][][][][]"

func TestKeyedStateBelongsToItsKey(t *testing.T) {
	everywhere(t, everyState(unmarked, millrace.State[string]{}), func(t *testing.T, d *driver) {
		d.send("in", "a=y@1 b=z@2 a=x@3 a=y@4 b=!@5 a=?@6")
		d.expect(t, "a=y|y|y|y|>y@1 b=z|z|z|z|>z@2 a=x|yx|xy|yx|>yx@3 a=y|yxy|xy|yxy|>yxy@4 b=||||@5 a=y|yxy|xy|yxy|>yxy@6")
		expectStored(t, d, "a", "map[x:x y:y][y][y x y][yxy][>yxy]")
		expectStored(t, d, "b", nothingStored)
	})
}

func TestTTLByEventTime(t *testing.T) {
	for _, in := range []topic{unmarked, ordered("in"), delayed("in", 50)} {
		everywhere(t, everyState(in, millrace.State[string]{TTL: ms(100)}), func(t *testing.T, d *driver) {
			d.send("in", "k=x@0 k=y@90 k=?@99 k=?@100 k=?@175")
			d.expect(t, "k=x|x|x|x|>x@0 k=y|xy|xy|xy|>xy@90 k=y|xy|xy|xy|>xy@99 k=y|y|y|xy|>xy@100 k=y|y|y|xy|>xy@175")
			expectStored(t, d, "k", "map[y:y][y][y][xy][>xy]")
			d.send("in", "k=z@190 k=?@9999999999999")
			d.expect(t, "k=z|z|z|z|>z@190 k=z|z|z|z|>z@9999999999999")

			// Without a watermark, only its own partition's records move a key's clock.
			d.send("in", "a=?@400 b=?@400 c=?@400 d=?@400 e=?@400 f=?@400")
			expectStored(t, d, "k", nothingStored)
		})
	}
}

func TestTTLByWallClock(t *testing.T) {
	everywhere(t, everyState(unmarked, millrace.State[string]{TTL: time.Minute, Clock: millrace.WallClock}), func(t *testing.T, d *driver) {
		d.send("in", "k=x@0")
		d.Sleep(time.Minute - ms(1))
		d.send("in", "k=y@900000")
		d.Sleep(ms(1))
		d.send("in", "k=?@0")
		d.expect(t, "k=x|x|x|x|>x@0 k=y|xy|xy|xy|>xy@900000 k=y|y|y|xy|>xy@0")
		d.Sleep(75 * time.Second)
		expectStored(t, d, "k", nothingStored)
	})
}

func TestTTLRefreshedByReads(t *testing.T) {
	everywhere(t, everyState(ordered("in"), millrace.State[string]{TTL: ms(100), RefreshOnRead: true}), func(t *testing.T, d *driver) {
		d.send("in", "k=x@0 k=?@99 k=?@198 k=?@298")
		d.expect(t, "k=x|x|x|x|>x@0 k=x|x|x|x|>x@99 k=x|x|x|x|>x@198 k=||||@298")
	})
}

func TestTimersSeeTheirKeysStateByEventTime(t *testing.T) {
	for _, clock := range []millrace.Clock{millrace.EventTime, millrace.WallClock} {
		w := newWorkbench()
		last := millrace.UseValueState(w.Processor, millrace.State[string]{Name: "last", TTL: ms(100)})
		timers := millrace.UseTimers(w.Processor, "timers", clock)
		timers.OnFire(func(c millrace.Context, k string, _ time.Time) error {
			w.output.Emit(c.WithTime(at(0)), k, last.Get(c).String())
			return nil
		})
		w.on(ordered("in"), func(c millrace.Context, _, v string) string {
			if last.Set(c, v); v != "" && clock == millrace.WallClock {
				timers.Set(c, c.Now())
			} else if v != "" {
				timers.Set(c, c.Time().Add(ms(99)))
			}
			return ""
		})
		everywhere(t, w.topology, func(t *testing.T, d *driver) {
			d.send("in", "a=1@0 b=2@0 z=@5000")
			d.expect(t, "a=1@0 b=2@0")
		})
	}
}

func TestKeyedStateHoldsCopies(t *testing.T) {
	w := newWorkbench()
	value := millrace.UseValueState(w.Processor, millrace.State[[]int]{Name: "value"})
	list := millrace.UseListState(w.Processor, millrace.State[[]int]{Name: "list"})
	entries := millrace.UseMapState[time.Time](w.Processor, millrace.State[[]int]{Name: "map"})
	keep := func(_ string, _, v []int) []int { return v }
	reduced := millrace.UseReducingState(w.Processor, millrace.State[[]int]{Name: "reduced"}, keep)
	folded := millrace.UseAggregatingState(w.Processor, millrace.State[[]int]{Name: "folded"}, keep)
	read := func(c millrace.Context) [][]int {
		return append(slices.Collect(list.All(c)), value.Get(c).Value, entries.Get(c, at(0)).Value, reduced.Get(c).Value, folded.Get(c).Value)
	}
	const unchanged = "[[1] [1] [1] [1] [1]]"
	runCalls(t, w, []processorCall{
		{unchanged, func(c millrace.Context) any {
			v := []int{1}
			value.Set(c, v)
			list.Append(c, v)
			entries.Put(c, at(0).In(time.FixedZone("", 3600)), v)
			reduced.Add(c, v)
			folded.Add(c, v)
			v[0]++
			for _, v := range read(c) {
				v[0]++
			}
			return read(c)
		}},
		{unchanged, func(c millrace.Context) any { return read(c) }},
	}, nil)
}

func TestLongListsAndMaps(t *testing.T) {
	w := newWorkbench()
	list := millrace.UseListState(w.Processor, millrace.State[int64]{Name: "list"})
	entries := millrace.UseMapState[int64](w.Processor, millrace.State[int64]{Name: "map"})
	runCalls(t, w, []processorCall{
		{"none", func(c millrace.Context) any {
			entries.Delete(c, 0)
			for i := range int64(500) {
				list.Append(c, i)
				entries.Put(c, i-250, i)
			}
			return entries.Get(c, 250)
		}},
		{"1000 499 0", func(c millrace.Context) any {
			entries.Delete(c, -1)
			for v := range list.All(c) {
				list.Append(c, v)
			}
			all := slices.Collect(list.All(c))
			return fmt.Sprint(len(all), all[499], all[500])
		}},
		{"1=251 0=250 -2=248", func(c millrace.Context) any {
			return listRows(entries.Scan(c, millrace.Between[int64](-2, 1).Reversed()))
		}},
		{"0", func(c millrace.Context) any { return entries.Get(c, -250) }},
		{"", func(c millrace.Context) any {
			entries.Clear(c)
			return listRows(entries.All(c))
		}},
		{"", func(c millrace.Context) any { return listRows(entries.All(c)) }},
	}, nil)
}

func TestPartitionStateIsSharedByItsKeys(t *testing.T) {
	pending := millrace.State[string]{Name: "pending"}
	build := func(use func(*millrace.Processor[string], millrace.State[string]) millrace.ListState[string]) *millrace.Topology {
		w := newWorkbench()
		list, anywhere := use(w.Processor, pending), millrace.NewOutput[string, string](w.Processor)
		millrace.Punctuate(w.Processor, millrace.WallClock, time.Second, func(c millrace.Context, _ time.Time) error {
			for k := range list.All(c) {
				anywhere.Emit(c.WithTime(at(0)), k, "")
			}
			list.Clear(c)
			return nil
		})
		w.on(unmarked, func(c millrace.Context, k, _ string) string {
			list.Append(c, k)
			return ""
		})
		anywhere.Stream().Write(out)
		return w.topology
	}
	split, union := build(millrace.UseSplitState), build(millrace.UseUnionState)
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		for topology, copies := range map[*millrace.Topology]int{split: 1, union: 2} {
			d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{Partitions: 3, Backend: backend}), restarts: true, anyOrder: true}
			d.send("in", "c=@1 a=@1 b=@1 d=@1 e=@1 a=@1")
			d.Rescale(3, backend)
			if got := millracetest.States[struct{}](d.Driver, pending)[struct{}{}]; len(got) != 6 {
				t.Errorf("the lists have %v, want 6 elements", got)
			}
			d.Rescale(2, backend)
			d.send("in", "f=@1")
			d.Sleep(time.Second)
			d.Restart()
			d.Sleep(time.Second)
			d.expect(t, strings.Repeat("a=@0 a=@0 b=@0 c=@0 d=@0 e=@0 ", copies)+"f=@0")
		}
	}
}

func TestStateMistakes(t *testing.T) {
	w := newWorkbench()
	millrace.UseValueState(w.Processor, millrace.State[int64]{Name: "a", TTL: -time.Second})
	millrace.UseListState(w.Processor, millrace.State[int64]{Name: "b", RefreshOnRead: true})
	millrace.UseMapState[*int](w.Processor, millrace.State[int64]{Name: "c"})
	millrace.UseReducingState(w.Processor, millrace.State[int64]{Name: "d"}, nil)
	millrace.UseSplitState(w.Processor, millrace.State[int64]{Name: "e", TTL: time.Second})
	w.on(unmarked, nil)
	expectMistakes(t, w.topology, "the state's TTL is -1s", "but no TTL", "cannot be a key", "add is nil", "only keyed state can")
}
