package kafka_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

var backfills = flag.Int("backfills", 4, "how many seeds a backfill is disturbed with")

func TestABoundedApplicationStopsAtItsFirstEnds(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	cfg.Bounded = true
	r.send(in, event{"a", 1, 10}, event{"a", 1, 150})
	for range 2 {
		app := r.start(windowing(in, out, nil), cfg)
		if r.Must(app.wait()); !app.Stats().Finished {
			t.Error("it has not finished")
		}
		r.awaitLines(out, "a@0=1", "a@100=1")
		r.send(in, event{"a", 1, 900})
	}
	cfg.Bounded = false
	r.start(windowing(in, out, nil), cfg).fails("started as Bounded", "another Application")
}

func TestAnInputThatEndedBeforeARestartStillClosesItsWindows(t *testing.T) {
	r := rigOn(t, kafkatest.NewFake)
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	cfg.Bounded = true
	a, b := keyIn(0, 2), keyIn(1, 2)
	r.send(in, event{a, 1, 10}, event{b, 2, 20})
	heal := r.stall(in, 1)
	app := r.start(windowing(in, out, inPlace), cfg)
	r.Await("one partition to end", func() bool { return strings.Contains(app.Status().String(), "partition 0: ended") })
	app.stop()
	heal()
	r.Must(r.start(windowing(in, out, inPlace), cfg).wait())
	if got, want := r.lines(out), []string{a + "@0=1", b + "@0=2"}; len(got) != 2 || len(without(want, got)) > 0 {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestABoundedApplicationKeepsItsTopology(t *testing.T) {
	r := newRig(t)
	in, more, out, cfg := r.topic("in", 1), r.topic("more", 1), r.topic("out", 1), r.config()
	cfg.Bounded = true
	r.send(more, event{"a", 1, 0})
	r.Must(r.start(summingShuffled(in, out), cfg).wait())
	// The sums have finished, and would never see the new input.
	grown := millrace.NewTopology()
	millrace.Reduce(shuffled(millrace.Read(grown, in).Merge(millrace.Read(grown, more))), store{Name: "sums", NoCache: true}, add).Write(out)
	r.start(grown, cfg).fails("started as Bounded with other inputs", "millrace reset")
}

func TestAFinishedApplicationLeavesNothingUnreadWhenItStartsAgain(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 2), r.topic("out", 1), r.config()
	cfg.Bounded, cfg.Linger = true, true
	r.send(in, ones(10, 10)...)
	var chunks [2]int
	for i := range chunks {
		app := r.start(windowing(in, out, shuffled), cfg)
		app.awaitStats("the end", func(s kafka.Stats) bool { return s.Finished && s.Active == 4 })
		app.stop()
		chunks[i] = len(r.Read(r.Name("app-sums-repartition")))
	}
	if chunks[1] > chunks[0] {
		t.Errorf("the shuffle went from %d to %d records", chunks[0], chunks[1])
	}
}

// backfill sums windows in place and, by another key, beyond a shuffle.
func backfill(in, out topic) *millrace.Topology {
	t := millrace.NewTopology()
	in.Watermark = millrace.InOrder()
	events := millrace.Read(t, in)
	sum := func(name string, s stream) {
		sums, late := millrace.ReduceWindows(s, millrace.Tumbling{Size: 100 * time.Millisecond}, millrace.WindowStore[string, int64]{Name: name}, add)
		named(sums).Write(out)
		late.Write(out)
	}
	sum("own", events)
	sum("grouped", millrace.Rekey(events, groupOf))
	return t
}

func groupOf(_ string, v int64) string { return fmt.Sprint("g", v%5) }

// The partitions are let in one at a time, and instances crash, stop and start in
// between. So tasks move before, while and after their own inputs and the others' end.
func TestABackfillSurvivesCrashesAndMoves(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*backfills) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			const partitions = 3
			r, random := rigOn(t, kafkatest.NewFake), rand.New(rand.NewPCG(seed, 1))
			in, out := r.topic("in", partitions), r.topic("out", 2)
			var events []event
			sums := map[string]int64{}
			for at := range int64(600) {
				e := event{fmt.Sprint("k", random.IntN(12)), random.Int64N(100), at}
				for _, key := range []string{e.key, groupOf(e.key, e.value)} {
					sums[fmt.Sprint(key, "@", at/100*100)] += e.value
				}
				events = append(events, e)
			}
			r.send(in, events...)
			var heals []func()
			for _, partition := range random.Perm(partitions) {
				heals = append(heals, r.stall(in, int32(partition)))
			}

			start := func(dir string) *instance {
				cfg := r.config()
				cfg.Bounded, cfg.StateDir, cfg.Standbys = true, cmp.Or(dir, cfg.StateDir), int(seed%2)
				cfg.Backend = []millrace.Backend{millrace.Memory, millrace.LSM}[random.IntN(2)]
				app := r.start(backfill(in, out), cfg)
				r.Await("it to join", func() bool { return app.over() || strings.Contains(app.logged(), "tasks assigned") })
				return app
			}
			apps := []*instance{start(""), start("")}
			for _, heal := range heals {
				heal()
				for range 2 {
					time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
					i, dir := random.IntN(len(apps)), ""
					switch random.IntN(3) {
					case 0:
						apps[i].stop()
					case 1:
						apps[i].kill()
					default:
						apps[i].crash()
						dir = apps[i].cfg.StateDir
					}
					apps[i] = start(dir)
				}
			}
			for _, app := range apps {
				if r.Must(app.wait()); !app.Stats().Finished {
					t.Error("an instance has not finished")
				}
			}
			var want []string
			for window, sum := range sums {
				want = append(want, fmt.Sprint(window, "=", sum))
			}
			slices.Sort(want)
			if got := r.lines(out); !slices.Equal(got, want) {
				t.Errorf("got %d results, want %d; only got %q; only wanted %q", len(got), len(want), without(got, want), without(want, got))
			}
		})
	}
}
