package savepoint_test

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
	"github.com/millrace-streams/millrace/savepoint"
)

type record = millrace.Record[string, int64]

var (
	orders  = millrace.Topic[string, int64]{Name: "orders", Watermark: millrace.MaxDelay(5 * time.Millisecond)}
	changes = millrace.Topic[string, int64]{Name: "price-changes", Watermark: millrace.InOrder()}
	bills   = millrace.Topic[string, int64]{Name: "bills"}

	prices  = millrace.VersionedStore[string, int64]{Name: "prices", History: time.Hour}
	sold    = millrace.Store[string, int64]{Name: "sold"}
	perTens = millrace.WindowStore[string, int64]{Name: "per-tens"}
)

func add(_ string, a, b int64) int64 { return a + b }

// shop has one store of each kind, and a join's buffer.
func shop(sold millrace.Store[string, int64]) *millrace.Topology {
	t := millrace.NewTopology()
	in := millrace.Read(t, orders)
	millrace.JoinTable(in, millrace.ReadTable(t, changes, prices),
		func(_ string, n, price int64) int64 { return n * price }, millrace.Waiting(), millrace.Named("billing")).Write(bills)
	millrace.Reduce(in, sold, add)
	millrace.ReduceWindows(in, millrace.Tumbling{Size: 10 * time.Millisecond}, perTens, add)
	return t
}

func at(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

func row(key string, value, millis int64) record {
	return record{Key: key, Value: millrace.Some(value), Time: at(millis)}
}

// trade leaves the order of 3 pizzas waiting for its price.
func trade(d *millracetest.Driver) {
	price, order := millracetest.InputOf(d, changes), millracetest.InputOf(d, orders)
	price.Put("pizza", 8, at(1))
	price.Put("salad", 5, at(2))
	price.Put("pizza", 10, at(4))
	price.Delete("salad", at(6))
	order.Put("pizza", 2, at(3))
	order.Put("salad", 1, at(5))
	order.Put("pizza", 3, at(12))
}

func traded(t *testing.T) string {
	t.Helper()
	d := millracetest.New(t, shop(sold), millracetest.Config{Partitions: 3, Backend: millrace.LSM})
	trade(d)
	dir := filepath.Join(t.TempDir(), "savepoint")
	d.Savepoint(dir)
	return dir
}

func open(t *testing.T, dir string) *savepoint.Savepoint {
	t.Helper()
	s, err := savepoint.Open(t.Context(), savepoint.Dir(dir))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func write(t *testing.T, d *savepoint.Draft) string {
	t.Helper()
	dir := t.TempDir()
	if err := d.Write(t.Context(), savepoint.Dir(dir)); err != nil {
		t.Fatal(err)
	}
	return dir
}

func collect(records iter.Seq2[record, error]) (all []record, _ error) {
	for r, err := range records {
		if err != nil {
			return all, err
		}
		all = append(all, r)
	}
	slices.SortStableFunc(all, func(a, b record) int { return strings.Compare(a.Key, b.Key) })
	return all, nil
}

func expect(t *testing.T, records iter.Seq2[record, error], want ...record) {
	t.Helper()
	if got, err := collect(records); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v\nwant %v", got, err, want)
	}
}

func these(records ...record) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	}
}

func refused(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, want one with %q", err, part)
		}
	}
}

// checkTraded checks a savepoint taken after trade, and that a job goes on from it.
func checkTraded(t *testing.T, dir string) {
	t.Helper()
	s := open(t, dir)
	var names []string
	for _, store := range s.Stores() {
		if names = append(names, store.Name); store.Bytes == 0 {
			t.Errorf("store %s is empty", store.Name)
		}
	}
	if want := []string{"billing", "per-tens", "prices", "sold"}; !slices.Equal(names, want) {
		t.Errorf("the stores are %v, want %v", names, want)
	}
	expect(t, savepoint.Rows(t.Context(), s, sold), row("pizza", 5, 12), row("salad", 1, 5))
	expect(t, savepoint.Versions(t.Context(), s, prices),
		row("pizza", 8, 1), row("pizza", 10, 4), row("salad", 5, 2), record{Key: "salad", Time: at(6)})
	windows, err := savepoint.Windows(t.Context(), s, shop(sold), perTens)
	want := map[millrace.Windowed[string]]int64{
		{Key: "pizza", Start: at(0), End: at(10)}: 2, {Key: "salad", Start: at(0), End: at(10)}: 1, {Key: "pizza", Start: at(10), End: at(20)}: 3,
	}
	if err != nil || !maps.Equal(windows, want) {
		t.Errorf("the windows are %v, %v; want %v", windows, err, want)
	}

	d := millracetest.New(t, shop(sold), millracetest.Config{FromSavepoint: dir, Partitions: 2})
	millracetest.InputOf(d, changes).Put("pizza", 99, at(13))
	if got := millracetest.Values(d, bills); !slices.Equal(got, []int64{30}) {
		t.Errorf("the waiting order is billed %v, want [30]", got)
	}
}

func TestASavepointCanBeMovedAndRead(t *testing.T) {
	moved := filepath.Join(t.TempDir(), "moved")
	if err := os.Rename(traded(t), moved); err != nil {
		t.Fatal(err)
	}
	checkTraded(t, moved)
	checkTraded(t, write(t, open(t, moved).Edit()))
}

func TestAReadCanStopEarly(t *testing.T) {
	n := 0
	for _, err := range savepoint.Versions(t.Context(), open(t, traded(t)), prices) {
		if n++; err != nil {
			t.Fatal(err)
		}
		break
	}
	if n != 1 {
		t.Errorf("read %d versions, want 1", n)
	}
}

func TestBootstrap(t *testing.T) {
	var draft savepoint.Draft
	savepoint.SetVersions(&draft, prices, these(row("pizza", 10, 7_200_000), row("pizza", 8, 0), record{Key: "pizza", Time: at(50)}))
	savepoint.SetRows(&draft, sold, func(yield func(record, error) bool) {
		for i := range int64(5000) {
			yield(row(fmt.Sprint("item", i), i, 0), nil)
		}
		yield(record{Key: "item7"}, nil)
		yield(record{Key: "pizza", Value: millrace.Some[int64](100)}, nil)
	})
	d := millracetest.New(t, shop(sold), millracetest.Config{FromSavepoint: write(t, &draft), Partitions: 3})
	order := millracetest.InputOf(d, orders)
	order.Put("pizza", 2, at(40))
	order.Put("pizza", 1, at(60))
	order.Put("pizza", 3, at(7_200_001))
	d.Finish()
	if got := millracetest.Values(d, bills); !slices.Equal(got, []int64{16, 30}) {
		t.Errorf("the bills are %v, want [16 30]", got)
	}
	if rows := millracetest.Rows(d, sold); len(rows) != 5000 || rows["pizza"] != 106 || rows["item4999"] != 4999 {
		t.Errorf("there are %d rows, with pizza at %d", len(rows), rows["pizza"])
	}
}

func TestRepair(t *testing.T) {
	s := open(t, traded(t))
	draft := s.Edit()
	savepoint.SetRows(draft, sold, func(yield func(record, error) bool) {
		for r, err := range savepoint.Rows(t.Context(), s, sold) {
			r.Key = strings.ToUpper(r.Key)
			if !yield(r, err) {
				return
			}
		}
	})
	draft.Rename("prices", "tariffs")
	draft.Drop("billing")
	draft.Rewind("orders")

	repaired := open(t, write(t, draft))
	expect(t, savepoint.Rows(t.Context(), repaired, sold), row("PIZZA", 5, 12), row("SALAD", 1, 5))
	if versions, err := collect(savepoint.Versions(t.Context(), repaired, millrace.VersionedStore[string, int64]{Name: "tariffs"})); len(versions) != 4 {
		t.Errorf("the renamed store has %v, %v", versions, err)
	}
	if stores, inputs := repaired.Stores(), repaired.Inputs(); len(stores) != 3 || len(inputs) != 1 || inputs[0].Topic != changes.Name {
		t.Errorf("it has the stores %v and the inputs %v", stores, inputs)
	}
	expect(t, savepoint.Rows(t.Context(), s, sold), row("pizza", 5, 12), row("salad", 1, 5))
}

// A join added behind a shuffle needs its own copy of the table.
func TestANewJoinDoesNotSilentlyMissSavedRows(t *testing.T) {
	build := func(again bool) *millrace.Topology {
		topology := millrace.NewTopology()
		table := millrace.ReadTable(topology, changes, sold)
		joined := millrace.JoinTable(millrace.Read(topology, orders), table, add)
		if again {
			joined = millrace.JoinTable(millrace.Rekey(joined, func(string, int64) string { return "b" }), table, add, millrace.Named("again"))
		}
		joined.Write(bills)
		return topology
	}
	d, dir := millracetest.New(t, build(false), millracetest.Config{}), t.TempDir()
	millracetest.InputOf(d, changes).Put("a", 10, at(0))
	millracetest.InputOf(d, changes).Put("b", 200, at(0))
	d.Savepoint(dir)
	d.Upgrade(build(true))

	draft := open(t, dir).Edit()
	draft.Copy("sold", "again.sold")
	copied := millracetest.New(t, build(true), millracetest.Config{FromSavepoint: write(t, draft), Partitions: 2})
	for _, d := range []*millracetest.Driver{d, copied} {
		millracetest.InputOf(d, orders).Put("a", 1, at(1))
		if got := millracetest.Values(d, bills); !slices.Equal(got, []int64{211}) {
			t.Errorf("got %v, want [211]", got)
		}
	}
}

func TestMistakes(t *testing.T) {
	dir := traded(t)
	s, ctx := open(t, dir), t.Context()
	_, err := savepoint.Open(ctx, savepoint.Dir(t.TempDir()))
	refused(t, err, "there is no savepoint in")
	_, err = collect(savepoint.Rows(ctx, s, millrace.Store[string, int64]{Name: "slod"}))
	refused(t, err, `no store "slod"`, `"sold"`)
	_, err = collect(savepoint.Rows(ctx, s, millrace.Store[string, int64]{Name: "prices"}))
	refused(t, err, `saved as "versioned"`)
	for _, err = range savepoint.Rows(ctx, s, millrace.Store[string, float64]{Name: "sold"}) {
		break
	}
	refused(t, err, "saved as int64 and is now float64")
	refused(t, s.Edit().Write(ctx, savepoint.Dir(dir)), "already holds a savepoint")

	for want, change := range map[string]func(*savepoint.Draft){
		`no store "slod"`: func(d *savepoint.Draft) { d.Drop("slod") },
		"is taken":        func(d *savepoint.Draft) { d.Rename("sold", "prices") },
		"ASCII letters":   func(d *savepoint.Draft) { d.Rename("sold", "sold out") },
		`no input "x"`:    func(d *savepoint.Draft) { d.Rewind("x") },
		"set twice": func(d *savepoint.Draft) {
			savepoint.SetRows(d, sold, these())
			savepoint.SetRows(d, sold, these())
		},
		"has been given new rows": func(d *savepoint.Draft) {
			savepoint.SetRows(d, sold, these())
			d.Rename("sold", "bought")
		},
		`record 2 for store "sold": lost`: func(d *savepoint.Draft) {
			savepoint.SetRows(d, sold, func(yield func(record, error) bool) {
				_ = yield(row("a", 1, 1), nil) && yield(record{}, errors.New("lost"))
			})
		},
	} {
		draft, to := s.Edit(), savepoint.Dir(t.TempDir())
		change(draft)
		refused(t, draft.Write(ctx, to), want)
		_, err = savepoint.Open(ctx, to)
		refused(t, err, "there is no savepoint in")
	}
}
