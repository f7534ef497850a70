package apitest_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// An arrival is a record of a seeded scenario.
type arrival struct {
	topic      string
	partition  int
	key, value string
	time       int64
	late       bool  // below its partition's watermark
	behind     int64 // by so much
}

func (a arrival) String() string { return a.with(a.value) }

func (a arrival) with(value string) string { return fmt.Sprintf("%s=%s@%d", a.key, value, a.time) }

// A joinScenario is the partitions of the topics l and r, whose MaxDelay is
// joinDelay, and a way to run them.
type joinScenario struct {
	*rand.Rand
	cfg        millracetest.Config
	partitions [][]arrival
}

const joinDelay = 4

func eachJoinScenario(t *testing.T, test func(*testing.T, *joinScenario)) {
	t.Helper()
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &joinScenario{Rand: rand.New(rand.NewPCG(seed, 0))}
			s.cfg = millracetest.Config{Partitions: 1 + s.IntN(3), SourcePartitions: map[string]int{}}
			if seed%5 == 0 {
				s.cfg.Backend, s.cfg.MemoryBytes = millrace.LSM, int64(s.IntN(2))
			}
			for _, name := range []string{"l", "r"} {
				s.cfg.SourcePartitions[name] = 1 + s.IntN(3)
				for p := range s.cfg.SourcePartitions[name] {
					s.partitions = append(s.partitions, s.partition(name, p))
				}
			}
			test(t, s)
		})
	}
}

func (s *joinScenario) partition(name string, p int) (records []arrival) {
	now, highest := int64(-20), int64(math.MinInt32)
	for i := range 25 {
		now += s.Int64N(5)
		a := arrival{topic: name, partition: p, key: string(rune('a' + s.IntN(4))), value: fmt.Sprint(name, p, ".", i), time: now - s.Int64N(2*joinDelay+1)}
		a.behind, highest = highest-joinDelay-a.time, max(highest, a.time)
		a.late = a.behind > 0
		records = append(records, a)
	}
	return records
}

// records returns a topic's records that are late, or those that are not.
func (s *joinScenario) records(name string, late bool) []arrival {
	return slices.DeleteFunc(slices.Concat(s.partitions...), func(a arrival) bool { return a.topic != name || a.late != late })
}

// split parts a topic's records into those that are at most so far behind their
// watermarks, and the rest.
func (s *joinScenario) split(name string, behind int) (within, beyond []arrival) {
	for _, a := range slices.Concat(s.partitions...) {
		switch {
		case a.topic != name:
		case a.behind <= int64(behind):
			within = append(within, a)
		default:
			beyond = append(beyond, a)
		}
	}
	return within, beyond
}

// run sends the partitions in bursts, with restarts, rescales and crashes, and
// returns the order that it chose.
func (s *joinScenario) run(t *testing.T, topology *millrace.Topology) (d *driver, order []arrival) {
	t.Helper()
	d = &driver{Driver: millracetest.New(t, topology, s.cfg)}
	for left := slices.Clone(s.partitions); len(left) > 0; {
		i := s.IntN(len(left))
		n := min(1+s.IntN(8), len(left[i]))
		order, left[i] = append(order, left[i][:n]...), left[i][n:]
		left = slices.DeleteFunc(left, func(p []arrival) bool { return len(p) == 0 })
	}
	for next, committed := 0, 0; next < len(order); {
		a := order[next]
		d.sendTo(a.topic, a.partition, a.String())
		switch next++; s.IntN(60) {
		case 0:
			d.Restart()
			committed = next
		case 1:
			d.Rescale(1+s.IntN(s.cfg.Partitions), s.cfg.Backend)
			committed = next
		case 2:
			d.Crash()
			next = committed
		}
	}
	d.Finish()
	return d, order
}

func readBoth(topology *millrace.Topology) (l, r textStream) {
	return millrace.Read(topology, delayed("l", joinDelay)), millrace.Read(topology, delayed("r", joinDelay))
}

func printed(records []arrival) (all []string) {
	for _, a := range records {
		all = append(all, a.String())
	}
	return all
}

var overtaken = topic{Name: "overtaken"}

// watchLateness writes to overtaken the records of s that a watermark has passed.
func watchLateness(s textStream) {
	_, late := millrace.CountWindows(s, millrace.Tumbling{Size: ms(1)}, millrace.WindowStore[string, int64]{Name: "instants"})
	late.Write(overtaken)
}

func batchJoin(kind string, lefts, rights []arrival, before, after int64) (results []string) {
	matched := map[arrival]bool{}
	for _, l := range lefts {
		for _, r := range rights {
			if l.key == r.key && l.time-before <= r.time && r.time <= l.time+after {
				matched[l], matched[r] = true, true
				results = append(results, fmt.Sprintf("%s=%s+%s@%d", l.key, l.value, r.value, max(l.time, r.time)))
			}
		}
		if !matched[l] && kind != "inner" {
			results = append(results, l.with(l.value+"+none"))
		}
	}
	for _, r := range rights {
		if !matched[r] && kind == "outer" {
			results = append(results, r.with("none+"+r.value))
		}
	}
	return results
}

func TestStreamJoinsAgreeWithABatchJoin(t *testing.T) {
	eachJoinScenario(t, func(t *testing.T, s *joinScenario) {
		kind, before := []string{"inner", "left", "outer"}[s.IntN(3)], s.IntN(15)-5
		after := s.IntN(8) - before
		// What an outer join does with a record from behind depends on the interleaving.
		lateness := joinDelay
		if kind == "inner" {
			lateness = s.IntN(2)
		}
		topology := millrace.NewTopology()
		l, r := readBoth(topology)
		joined, lateLeft, lateRight := joinOfKind(kind, l, r, before, after, millrace.AllowedLateness(ms(lateness)))
		joined.Write(out)
		lateLeft.Write(lateLefts)
		lateRight.Write(lateRights)
		watchLateness(joined)

		d, _ := s.run(t, topology)
		lefts, lateL := s.split("l", lateness+max(after, 1))
		rights, lateR := s.split("r", lateness+max(before, 1))
		d.expectSet(t, out, batchJoin(kind, lefts, rights, int64(before), int64(after)))
		d.expectSet(t, lateLefts, printed(lateL))
		d.expectSet(t, lateRights, printed(lateR))
		d.expectSet(t, overtaken, nil)
	})
}

func TestOuterJoinEmitsEachRecordAloneOrInPairs(t *testing.T) {
	eachJoinScenario(t, func(t *testing.T, s *joinScenario) {
		before := s.IntN(10) - 3
		after := s.IntN(8) - before
		topology := millrace.NewTopology()
		l, r := readBoth(topology)
		joined, _, _ := joinOfKind("outer", l, r, before, after)
		joined.Write(out)
		watchLateness(joined)

		d, _ := s.run(t, topology)
		var got []string
		alone := map[string]bool{}
		for _, r := range millracetest.Records(d.Driver, out) {
			got = append(got, fmt.Sprintf("%s=%s@%d", r.Key, r.Value.Value, r.Time.UnixMilli()))
			if left, right, _ := strings.Cut(r.Value.Value, "+"); left == "none" || right == "none" {
				alone[left], alone[right] = true, true
			}
		}
		// Those that were not emitted alone must have all their pairs with each other.
		lefts, _ := s.split("l", max(after, 1))
		rights, _ := s.split("r", max(before, 1))
		var want []string
		for _, a := range slices.Concat(lefts, rights) {
			if alone[a.value] {
				want = append(want, a.with(map[string]string{"l": a.value + "+none", "r": "none+" + a.value}[a.topic]))
			}
		}
		isAlone := func(a arrival) bool { return alone[a.value] }
		want = append(want, batchJoin("outer", slices.DeleteFunc(lefts, isAlone), slices.DeleteFunc(rights, isAlone), int64(before), int64(after))...)
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("the results are\n%v\nwant\n%v", got, want)
		}
		for _, pair := range batchJoin("inner", s.records("l", false), s.records("r", false), int64(before), int64(after)) {
			if !slices.Contains(got, pair) {
				t.Errorf("%s is missing, though both its records were on time", pair)
			}
		}
		d.expectSet(t, overtaken, nil)
	})
}

// rowAsOf returns the value that a record meets among a table's writes.
func rowAsOf(writes []arrival, record arrival) string {
	row := arrival{value: "none", time: math.MinInt64}
	for _, w := range writes {
		if w.topic == "r" && w.key == record.key && row.time <= w.time && w.time <= record.time {
			row = w
		}
	}
	return row.value
}

func TestWaitingJoinAgreesWithABatchJoin(t *testing.T) {
	eachJoinScenario(t, func(t *testing.T, s *joinScenario) {
		// Late records and rows may find or miss their partners, so there are none,
		// and then the shortest history is enough.
		for i, p := range s.partitions {
			s.partitions[i] = slices.DeleteFunc(p, func(a arrival) bool { return a.late })
		}
		topology := millrace.NewTopology()
		l, r := readBoth(topology)
		joined := millrace.LeftJoinTable(l, millrace.ToTable(r, priceHistory(0)), pair, millrace.Waiting())
		joined.Write(out)
		watchLateness(joined)

		d, order := s.run(t, topology)
		var want []string
		for _, a := range s.records("l", false) {
			want = append(want, a.with(a.value+"+"+rowAsOf(order, a)))
		}
		d.expectSet(t, out, want)
		d.expectSet(t, overtaken, nil)
	})
}

func TestGraceJoinAgreesWithAPlainModel(t *testing.T) {
	eachJoinScenario(t, func(t *testing.T, s *joinScenario) {
		s.cfg.Partitions = 1 // each task has a clock of its own
		grace, topology := s.Int64N(8), millrace.NewTopology()
		l, r := readBoth(topology)
		millrace.LeftJoinTable(l, millrace.ToTable(r, priceHistory(1000)), pair, millrace.Grace(ms(int(grace)))).Write(out)

		d, order := s.run(t, topology)
		var want []string
		for i, a := range order {
			if a.topic != "l" {
				continue
			}
			due := slices.IndexFunc(order, func(b arrival) bool { return b.topic == "l" && b.time >= a.time+grace })
			if due < 0 {
				due = len(order)
			}
			want = append(want, a.with(a.value+"+"+rowAsOf(order[:max(i, due)], a)))
		}
		d.expectSet(t, out, want)
	})
}

func TestGlobalJoinAndCogroupAgreeWithPlainMaps(t *testing.T) {
	eachJoinScenario(t, func(t *testing.T, s *joinScenario) {
		topology, sums := millrace.NewTopology(), millrace.Store[string, string]{Name: "sums"}
		l, next := millrace.Read(topology, topic{Name: "l"}), func(k string) string { return string(k[0] + 1) }
		joined := millrace.JoinGlobal(l, millrace.ReadGlobalTable(topology, topic{Name: "r"}, cityNames), func(k, _ string) string { return next(k) }, plus)
		// Scattering the records before the cogroup makes them take a shuffle.
		lengths := millrace.Map(millrace.Rekey(l, func(k, _ string) string { return next(k) }), func(_, v string) int64 { return int64(len(v)) })
		millrace.Cogroup(millrace.Folds(
			millrace.Fold(joined, func(_, acc, v string) string { return acc + v }),
			millrace.Fold(lengths, func(_, acc string, n int64) string { return fmt.Sprint(n, acc) })), sums)

		d, order := s.run(t, topology)
		table, want := map[string]string{}, map[string]string{}
		for _, a := range order {
			if a.topic == "r" {
				table[a.key] = a.value
				continue
			}
			if row, ok := table[next(a.key)]; ok {
				want[a.key] += a.value + "+" + row
			}
			want[next(a.key)] = fmt.Sprint(len(a.value), want[next(a.key)])
		}
		if got := millracetest.Rows(d.Driver, sums); !maps.Equal(got, want) {
			t.Errorf("the cogroup has\n\t%v\nwant\n\t%v", got, want)
		}
	})
}

func TestSuppressAgreesWithAPlainModel(t *testing.T) {
	eachJoinScenario(t, func(t *testing.T, s *joinScenario) {
		s.cfg.Partitions = 1 // each task has a clock of its own
		wait, limit, topology := s.Int64N(12), s.IntN(4), millrace.NewTopology()
		l, r := readBoth(topology)
		millrace.Suppress(millrace.ToTable(l.Merge(r), millrace.Store[string, string]{Name: "rows"}), millrace.Suppression{For: ms(int(wait)), MaxRecords: limit}).Write(out)

		d, order := s.run(t, topology)
		var timers []arrival
		var want []string
		last, clock := map[string]arrival{}, int64(math.MinInt64)
		for _, a := range order {
			if !slices.ContainsFunc(timers, func(b arrival) bool { return b.key == a.key }) {
				timers = append(timers, a)
			}
			last[a.key], clock = a, max(clock, a.time)
			slices.SortFunc(timers, func(a, b arrival) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.key, b.key)) })
			for len(timers) > 0 && (timers[0].time+wait <= clock || limit > 0 && len(timers) > limit) {
				want, timers = append(want, last[timers[0].key].String()), timers[1:]
			}
		}
		for _, a := range timers {
			want = append(want, last[a.key].String())
		}
		d.expect(t, strings.Join(want, " "))
	})
}

func TestSuppressedUpdatesAreNotLateDownstream(t *testing.T) {
	eachJoinScenario(t, func(t *testing.T, s *joinScenario) {
		for i, p := range s.partitions {
			s.partitions[i] = slices.DeleteFunc(p, func(a arrival) bool { return a.late })
		}
		topology, rows, emitted := millrace.NewTopology(), millrace.Store[string, string]{Name: "rows"}, millrace.Store[string, string]{Name: "emitted"}
		l, r := readBoth(topology)
		updates := millrace.Suppress(millrace.ToTable(l.Merge(r), rows), millrace.Suppression{For: ms(s.IntN(12))}).Updates()
		millrace.ToTable(updates, emitted)
		watchLateness(updates)

		d, _ := s.run(t, topology)
		d.expectSet(t, overtaken, nil)
		if got, want := millracetest.Rows(d.Driver, emitted), millracetest.Rows(d.Driver, rows); !maps.Equal(got, want) {
			t.Errorf("the last updates are %v, want %v", got, want)
		}
	})
}
